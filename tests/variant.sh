#!/usr/bin/env bash
# Builds the kernels another way and tests that build. The Makefile calls it; further arguments go
# to pytest.
set -euo pipefail
variant=$1 && shift
root=$PWD
out=$root/build/$variant
packages=$(python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
kernel_tests=(tests/core tests/backends/cpu tests/fit/test_{search,seeding}.py
    tests/estimator/test_estimator.py)

build() {
    meson setup --reconfigure "$out/meson" -Dwerror=true "$@" >/dev/null
    meson compile -C "$out/meson"
    rm -rf "$out/site" && mkdir "$out/site" && cp -r kmeans_fast "$out/site"
    cp "$out"/meson/_kernels.*so "$out/site/kmeans_fast"
}

# The editable install would be imported before the build above. -S skips it in this process, and
# the variable does so in the processes that this one starts.
run_tests() {
    MESONPY_EDITABLE_SKIP=$(pwd -P)/build/dev PYTHONPATH=$out/site:$packages \
        python -S -P -m pytest -q --build="$out/site" "$@"
}

compiler=${CC:-cc}
# Clang has two names for ASan's shared library, and gcc has a third.
for name in libclang_rt.asan.so "libclang_rt.asan-$(uname -m).so" libasan.so; do
    asan=$($compiler -print-file-name="$name")
    [ -e "$asan" ] && break
done

has_sanitizers() {
    mkdir -p "$out"
    [ -e "$asan" ] && echo 'int main(void) { return 0; }' |
        $compiler -fsanitize=address,undefined -x c - -o "$out/probe" 2>/dev/null
}

build_sanitized() {
    build -Db_sanitize=address,undefined -Db_lundef=false -Doptimization=1 \
        -Dc_args=-fno-sanitize-recover=all "$@"
}

# A sanitizer ends the process, so pytest must not hold back what the C writes to stderr. Unless the
# C++ library is loaded with it, ASan aborts when another package throws an exception.
run_sanitized() {
    LD_PRELOAD="$asan libstdc++.so.6" ASAN_OPTIONS=detect_leaks=0 run_tests --capture=sys "$@"
}

case $variant in
sanitized)
    build_sanitized
    run_sanitized "$@"
    ;;
sanitized-quick) # One instruction set, and the tests that tests/sanitized.txt lists.
    if ! has_sanitizers; then
        echo "Skipping the sanitised tests: $compiler has no shared runtime for ASan and UBSan."
        exit
    fi
    best=$(python -P -c 'import kmeans_fast; print(kmeans_fast.info()["instruction_set"])')
    build_sanitized -Donly_build="$best"
    # These cases take the longest, and quicker ones run the same kernels.
    slow='centres_that_jump or off_the_plane or (hard_data and not ties)'
    slow+=' or thin_sample or wide_clusters or rows_that_cycle'
    OMP_WAIT_POLICY=passive run_sanitized -n 2 --hypothesis-profile brief \
        @tests/sanitized.txt -k "not ($slow)" "$@"
    ;;
no-openmp)
    build -Dopenmp=disabled
    PYTHONPATH=$out/site:$packages python -S -P -c \
        'import kmeans_fast as kf; print(kf.info()); assert not kf.info()["openmp"]'
    run_tests "$@"
    ;;
clang) # Needs Debian's clang and libomp-dev.
    CC=clang build
    run_tests "$@"
    ;;
avx512) # For CPUs without it. Needs Debian's libsimde-dev, and clang: it crashes gcc 12.
    CC=clang build -Demulate_avx512=true -Doptimization=1
    run_tests -k avx512 "$@"
    ;;
neon) # Needs Debian's gcc-aarch64-linux-gnu and qemu-user.
    arm=$out/root
    if [ ! -e "$out/packages" ]; then
        # An Arm Python, unpacked beside the build without installing anything.
        mkdir -p "$out"/apt/{lists,archives}/partial && touch "$out/apt/status"
        apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
            -o Dir::State::lists="$out/apt/lists" -o Dir::State::status="$out/apt/status"
            -o Dir::Cache="$out/apt" -o APT::Sandbox::User="$(id -un)")
        "${apt[@]}" update
        "${apt[@]}" install -y --download-only --no-install-recommends python3 libgomp1 libstdc++6
        for package in "$out"/apt/archives/*.deb; do dpkg-deb -x "$package" "$arm"; done
        version=$(basename "$(readlink "$arm/usr/bin/python3")" | tr -d 'a-z')
        python -m pip install -q --target "$out/packages" --platform manylinux_2_28_aarch64 \
            --platform manylinux2014_aarch64 --python-version "$version" --only-binary :all: \
            numpy scipy joblib tqdm pytest hypothesis
    fi
    cat >"$out/cross.ini" <<INI
[binaries]
c = 'aarch64-linux-gnu-gcc'
ar = 'aarch64-linux-gnu-ar'
cython = 'cython'
python = '$(command -v python)'
[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
INI
    build --cross-file "$out/cross.ini"
    # Emulation is some fifty times slower, so the largest cases are left out.
    PYTHONPATH=$out/site:$out/packages qemu-aarch64 -cpu max -L "$arm" "$arm/usr/bin/python3" \
        -P -m pytest -q "${kernel_tests[@]}" --hypothesis-profile brief \
        -k "neon and not (outlive or jump or scipy or (on_threads and not ties))" "$@"
    ;;
macos) # Only compiles and links, for both kinds of Mac. Needs zig, which has their C headers.
    mkdir -p "$out"
    for cpu in aarch64 x86_64; do
        # Unlike clang, zig does not take -mavx512f to allow 512-bit registers.
        wide=$([ $cpu = aarch64 ] || echo ", '-mevex512'")
        cat >"$out/$cpu.ini" <<INI
[binaries]
c = ['zig', 'cc', '-target', '$cpu-macos.11.0'$wide]
ar = ['zig', 'ar']
cython = 'cython'
python = '$(command -v python)'
[host_machine]
system = 'darwin'
cpu_family = '$cpu'
cpu = '$cpu'
endian = 'little'
INI
        meson setup --reconfigure "$out/$cpu" --cross-file "$out/$cpu.ini" -Dwerror=true >/dev/null
        meson compile -C "$out/$cpu"
    done
    ;;
install) # From a wheel, an sdist and a git URL, outside the checkout, on the oldest NumPy too.
    work=$(mktemp -d) && trap 'rm -rf "$work"' EXIT
    python -m pip install -q build
    python -m build --outdir "$work" . >/dev/null
    cd "$work"
    for source in "$(echo ./*.whl) numpy==1.26.*" ./*.tar.gz "git+file://$root"; do
        python -m venv --clear venv
        read -ra requirements <<<"$source"
        venv/bin/python -m pip install -q --no-cache-dir "${requirements[@]}"
        echo "== $source" && venv/bin/python "$root/examples/demo.py"
    done
    ;;
wheel) # One repaired wheel, on each Python that the arguments name, and beside other OpenMP users.
    work=$(mktemp -d) && trap 'rm -rf "$work"' EXIT
    python -m pip install -q build auditwheel patchelf
    python -m build --wheel --outdir "$work/raw" . >/dev/null
    auditwheel repair --wheel-dir "$root/dist" "$work"/raw/*.whl
    wheel=$(ls -t "$root"/dist/*abi3-manylinux*.whl | head -1)
    cd "$work"
    python -m venv venv
    venv/bin/python -m pip install -q "$wheel" scikit-learn faiss-cpu "${TORCH:-torch}"
    venv/bin/python "$root/tests/import_orders.py"
    for interpreter in "${@:-python}"; do
        "$interpreter" -m venv --clear venv
        venv/bin/python -m pip install -q "${wheel}[tables]"
        venv/bin/python --version && venv/bin/python "$root/examples/demo.py"
        printf 'x,y\n0,1\n0,2\n9,1\n9,2\n' | venv/bin/kmeans-fast fit - -k 2 --json -o out.parquet
    done
    ;;
esac
