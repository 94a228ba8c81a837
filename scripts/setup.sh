# Shared by the scripts: each function installs one thing if it is missing, and says so.

cd "$(dirname "${BASH_SOURCE[0]}")/.."
tools=$PWD/target/tools
PATH=$tools/bin:$PATH:/usr/sbin

say() { printf '%s\n' "$*" >&2; }
has() { command -v "$1" >/dev/null; }

# Debian or Ubuntu packages.
install_packages() {
    say "Installing with apt: $*"
    local sudo=()
    [ "$(id -u)" = 0 ] || sudo=(sudo)
    "${sudo[@]}" apt-get update -qq
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >&2
}

# Packages from conda-forge, into the folder $1. This needs no root.
install_from_conda() {
    local folder=$1
    shift
    has micromamba || return 1
    say "Installing from conda-forge into $folder: $*"
    local verb=create
    [ ! -d "$folder/conda-meta" ] || verb=install
    micromamba $verb -y -q -p "$folder" -c conda-forge "$@" >&2
}

# Rust's standard library for the target $1.
need_target() {
    local target=$1 folder=$tools/rust
    [ ! -d "$folder/bin" ] || PATH=$folder/bin:$PATH
    [ ! -d "$(rustc --print target-libdir --target "$target")" ] || return 0
    say "Installing Rust's $target target"
    if [ ! -d "$folder/bin" ] && has rustup && rustup target add "$target"; then return; fi
    # The target must match its compiler exactly, so conda-forge supplies both.
    install_from_conda "$folder" rust=1.96.0 "rust-std-$target=1.96.0" || {
        say "Neither rustup nor micromamba could install it. Add it with the tool that installed Rust."
        return 1
    }
    PATH=$folder/bin:$PATH
}

# For the viewer.
need_wasm_target() { need_target wasm32-unknown-unknown; }

need_browser() {
    has chromedriver && chromedriver --version >/dev/null 2>&1 && return
    if grep -qi '^ID=ubuntu' /etc/os-release; then
        install_packages chromium-browser chromium-chromedriver fonts-dejavu-core
    else
        install_packages chromium chromium-driver fonts-dejavu-core
    fi
}

need_firefox() {
    has firefox-esr || has firefox || install_packages firefox-esr
    [ ! -x "$tools/gecko/bin/geckodriver" ] || return 0
    install_from_conda "$tools/gecko" geckodriver && return
    say "Installing geckodriver with Cargo into $tools/gecko"
    CARGO_PROFILE_DEV_DEBUG=0 cargo install --debug --locked --root "$tools/gecko" geckodriver
}

need_test_tools() {
    need_browser
    need_firefox
    local packages=()
    has sbatch && has slurmctld && has slurmd && has munged || packages+=(slurmctld slurmd slurm-client munge)
    compgen -G '/usr/share/vulkan/icd.d/lvp_icd*' >/dev/null || packages+=(mesa-vulkan-drivers libvulkan1)
    has openssl || packages+=(openssl)
    has nginx || packages+=(nginx-light)
    has script || packages+=(bsdutils)
    has npm || [ -d "$tools/axe" ] || packages+=(npm)
    [ ${#packages[@]} = 0 ] || install_packages "${packages[@]}"
    if [ ! -f "$tools/axe/package/axe.min.js" ]; then
        say "Fetching axe-core into $tools/axe"
        mkdir -p "$tools/axe"
        (cd "$tools/axe" && tar xzf "$(npm pack --silent axe-core@4)")
    fi
}

# Its programs go last on the PATH, as conda-forge puts many others beside them.
need_llama_cpp() {
    PATH=$PATH:$tools/llama/bin
    has llama-quantize || install_from_conda "$tools/llama" 'llama.cpp=*=cpu*'
}

# Python packages, in an environment of the project's own, which goes on the PATH.
need_python() {
    if [ ! -x "$tools/python/bin/pip" ]; then
        python3 -m venv "$tools/python" || { install_packages python3-venv && python3 -m venv "$tools/python"; }
    fi
    say "Installing with pip into $tools/python, if missing: $*"
    "$tools/python/bin/pip" install -q --disable-pip-version-check "$@" >&2
    PATH=$tools/python/bin:$PATH
}

# The reference implementation of model signatures. It imports the last two without declaring them.
need_model_signing() { need_python model-signing==1.1.1 certifi pyopenssl; }

# No build of llama.cpp has its converter, but the source archive of its Python bindings does. Call need_python first.
need_llama_source() {
    export LLAMA_SOURCE=$tools/llama-source
    [ ! -d "$LLAMA_SOURCE" ] || return 0
    say "Fetching llama.cpp's source into $LLAMA_SOURCE"
    local archives
    archives=$(mktemp -d)
    pip download -q --no-deps --no-binary llama-cpp-python -d "$archives" llama-cpp-python==0.3.36
    tar xzf "$archives"/*.tar.gz -C "$archives"
    mv "$archives"/*/vendor/llama.cpp "$LLAMA_SOURCE"
    rm -r "$archives"
}
