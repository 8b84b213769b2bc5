format: 1
network: {fetch_toolchains: no}
