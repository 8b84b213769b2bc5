/* A PAM module for the tests' sshd: `auth required pam_ask.so PROMPT ANSWER hidden|shown`.
 * The few declarations are spelled out so that it builds without PAM's headers. */
#include <string.h>

enum { SUCCESS = 0, AUTH_ERR = 7, PROMPT_ECHO_OFF = 1, PROMPT_ECHO_ON = 2 };
int pam_prompt(void *handle, int style, char **response, const char *format, ...);

int pam_sm_authenticate(void *handle, int flags, int argc, const char **argv) {
    char *answer = NULL;
    pam_prompt(handle, strcmp(argv[2], "hidden") ? PROMPT_ECHO_ON : PROMPT_ECHO_OFF, &answer, "%s", argv[0]);
    return answer && !strcmp(answer, argv[1]) ? SUCCESS : AUTH_ERR;
}

int pam_sm_setcred(void *handle, int flags, int argc, const char **argv) { return SUCCESS; }
