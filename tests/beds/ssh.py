"""Further sshd's on the minicluster's login node, a link that can be cut, and a laptop to call them from."""

import contextlib
import os
import pty
import re
import select
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from tests.beds.cluster import REGISTRY_SETTINGS, SCRIPT, USER
from tests.beds.machine import PROJECT, require, sh, wait_for

REMOTE_FOLDER = ".local/share/hpcbuild/remote"
NOISE = "Welcome! 42 files are due to be purged"


def new_key(path, kind="ed25519", passphrase=""):
    sh("ssh-keygen", "-q", "-t", kind, "-N", passphrase, "-C", "", "-f", path)
    return path


def public(key):
    return Path(f"{key}.pub").read_text().strip()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Sshd:
    """Admits the researcher, who here has a home and a shell of this server's own.

    `methods` is sshd's AuthenticationMethods. Its keyboard-interactive asks for `password`, then `code`.
    """

    def __init__(self, cluster, folder, *, shell="bash", methods="publickey", settings=""):
        folder.mkdir(exist_ok=True)
        self.folder, self.home, self.port = folder, folder / "home", free_port()
        self.password, self.code = f"pw-{os.urandom(8).hex()}", os.urandom(4).hex()
        self.host_keys = [new_key(folder / f"host_{kind}", kind) for kind in ("ed25519", "ecdsa")]
        self.authorized_keys = Path(shutil.copy(f"{cluster.settings['MINICLUSTER_SSH_KEY']}.pub", folder))
        self._furnish_home(cluster)
        accounts = Path("/etc/passwd").read_text()
        entry = rf"\1:{self.home}:{require(shell)}"
        (folder / "passwd").write_text(re.sub(rf"(?m)^({USER}(?::[^:]*){{4}}):.*", entry, accounts))
        self._configure_pam(methods)
        (folder / "sshd_config").write_text(
            "".join(f"HostKey {key}\n" for key in self.host_keys)
            + f"ListenAddress 127.0.0.1:{self.port}\nPidFile none\nAllowUsers {USER}\nStrictModes no\n"
            f"AuthorizedKeysFile {self.authorized_keys}\nAuthenticationMethods {methods}\n"
            f"UsePAM yes\n{settings}"
        )
        start = (
            'mount --bind "$0/passwd" /etc/passwd; mount --bind "$0/pam.d" /etc/pam.d\n'
            'exec /usr/sbin/sshd -D -f "$0/sshd_config" -E "$0/log"'
        )
        (folder / "log").touch()
        self._process = subprocess.Popen([SCRIPT, "as-admin", "sh", "-ec", start, folder])
        wait_for(lambda: "Server listening" in self.log, what="sshd")

    def _furnish_home(self, cluster):
        self.home.mkdir()
        noise = f"echo '{NOISE}'; sh -c 'printf \"quota: 99%%\" >&2'\n"
        exports = "".join(f"export {name}='{value}'\n" for name, value in REGISTRY_SETTINGS.items())
        greedy = "read -r answer_to_a_question\n"
        (self.home / ".profile").write_text(
            (cluster.home / ".profile").read_text() + exports + noise + greedy
        )
        (self.home / ".bashrc").write_text(noise)
        (self.home / ".tcshrc").write_text(noise)
        cluster.give(self.home)

    def _configure_pam(self, methods):
        module = self.folder / "pam_ask.so"
        rules = ["auth required pam_permit.so"]
        if methods != "publickey":
            sh("gcc", "-shared", "-fPIC", "-o", module, PROJECT / "tests/remote/pam_ask.c")
            rules = [f"auth requisite {module} [Password: ] {self.password} hidden"]
        if "keyboard-interactive" in methods:
            rules += [
                "auth optional pam_echo.so Duo two-factor login",
                f"auth requisite {module} [Passcode or option (1-1): ] {self.code} shown",
                "auth optional pam_echo.so Success. Logging you in...",
            ]
        rules += ["account required pam_permit.so", "session required pam_permit.so"]
        (self.folder / "pam.d").mkdir()
        (self.folder / "pam.d/sshd").write_text("\n".join(rules) + "\n")

    def add_to_profile(self, text):
        with open(self.home / ".profile", "a") as profile:
            profile.write(text + "\n")

    @property
    def log(self):
        return (self.folder / "log").read_text()

    @property
    def logins(self):
        return self.log.count("Accepted ")

    def close(self):
        self._process.terminate()
        self._process.wait()


class Link:
    """Forwards a port of its own to `port`, until it is cut or goes silent."""

    def __init__(self, port):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.silent = False
        self._ends = []
        threading.Thread(target=self._accept, args=[port], daemon=True).start()

    def _accept(self, port):
        with contextlib.suppress(OSError):
            while True:
                ends = self._listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                self._ends += ends
                for direction in (ends, ends[::-1]):
                    threading.Thread(target=self._carry, args=direction, daemon=True).start()

    def _carry(self, source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if not self.silent:
                    target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def cut(self):
        while self._ends:
            with self._ends.pop() as end, contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def close(self):
        with self._listener:
            self._listener.shutdown(socket.SHUT_RDWR)
        self.cut()


class Laptop:
    """Has its own ssh_config, known_hosts and hpcbuild home, in a folder that the cluster cannot read."""

    def __init__(self, cluster, folder):
        folder.mkdir(mode=0o700)
        self.folder, self.ssh_config, self.known_hosts = folder, folder / "ssh_config", folder / "known_hosts"
        self.key = cluster.settings["MINICLUSTER_SSH_KEY"]
        self._sockets = Path(tempfile.mkdtemp(prefix="ssh", dir="/tmp"))  # A socket's path must be short.
        self.settings = {
            "HPCBUILD_SSH_CONFIG": str(self.ssh_config),
            "HPCBUILD_HOME": str(folder / "hpcbuild"),
            "XDG_CONFIG_HOME": str(folder / "xdg"),
            "XDG_RUNTIME_DIR": str(self._sockets),
        }
        self._screens = []
        self.ssh_config.touch()
        shutil.copy(cluster.settings["MINICLUSTER_KNOWN_HOSTS"], self.known_hosts)
        self.add_host("minicluster", cluster.settings["MINICLUSTER_PORT"])

    def add_host(self, alias, port, **options):
        options = {
            "HostName": "127.0.0.1",
            "Port": port,
            "User": USER,
            "IdentityFile": self.key,
            "IdentitiesOnly": "yes",
            "UserKnownHostsFile": self.known_hosts,
            "GlobalKnownHostsFile": os.devnull,
            **options,
        }
        with open(self.ssh_config, "a") as config:
            config.write(
                f"Host {alias}\n" + "".join(f"  {name} {value}\n" for name, value in options.items())
            )

    def trust(self, port, key, marker=""):
        with open(self.known_hosts, "a") as known:
            known.write(f"{marker} [127.0.0.1]:{port} {public(key)}\n".lstrip())

    def introduce(self, alias, server, link=None, **options):
        port = (link or server).port
        self.add_host(alias, port, **options)
        self.trust(port, server.host_keys[0])

    def _launch(self, words, env):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("SSH_", "HPCBUILD_"))}
        return {
            "args": [sys.executable, "-m", "orchestrator", *map(str, words)],
            "env": {**inherited, **self.settings, **(env or {})},
            "cwd": self.folder,
            "start_new_session": True,
        }

    def hpcbuild(self, *words, env=None, stdin=""):
        """Run it with no terminal."""
        return subprocess.run(**self._launch(words, env), input=stdin, capture_output=True, text=True)

    def in_terminal(self, *words, env=None):
        self._screens.append(Screen(self._launch(words, {"TERM": "xterm", **(env or {})})))
        return self._screens[-1]

    def disconnect(self):
        for control in self._sockets.glob("**/*"):
            if control.is_socket():
                subprocess.run(["ssh", "-F", "none", "-S", control, "-O", "exit", "any"], capture_output=True)

    def close(self):
        for screen in self._screens:
            screen.close()
        self.disconnect()
        shutil.rmtree(self._sockets)


class Screen:
    """A command on a terminal of its own."""

    def __init__(self, launch):
        self._terminal, far_end = pty.openpty()
        # The first terminal that a session's leader opens becomes its controlling one.
        launch["args"] = ["sh", "-c", 'exec "$@" <>"$0" >&0 2>&0', os.ttyname(far_end), *launch["args"]]
        self._far_end, self._process = far_end, subprocess.Popen(**launch)
        self.text = ""
        self._seen = 0

    def _read(self):
        while select.select([self._terminal], [], [], 0.02)[0]:
            self.text += os.read(self._terminal, 1 << 16).decode(errors="replace")

    def expect(self, pattern):
        def search():
            ended = self._process.poll() is not None
            self._read()
            found = re.compile(pattern).search(self.text, self._seen)
            assert found or not ended, f"no {pattern!r} in:\n{self.text}"
            return found

        found = wait_for(search, 120, repr(pattern))
        self._seen = found.end()
        return found

    def type(self, text):
        os.write(self._terminal, text.encode())

    def log_in(self, server):
        self.expect("Password: ")
        self.type(server.password + "\n")
        self.expect(r"Passcode or option \(1-1\): ")
        self.type(server.code + "\n")

    def finish(self):
        wait_for(lambda: self._read() or self._process.poll() is not None, 120, "the command to end")
        self._read()
        return self._process.returncode

    def close(self):
        self._process.kill()
        self._process.wait()
        os.close(self._terminal)
        os.close(self._far_end)
