extends: local
install_on: login
