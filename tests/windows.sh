#!/usr/bin/env bash
# Cross-builds the wheel for Windows, and runs the command and the tests under Wine. Arguments go to
# pytest. Set ONLY_BUILD to an instruction set to compile just that one.
set -euo pipefail
root=$PWD
out=$root/build/windows
cc=x86_64-w64-mingw32-gcc
mkdir -p "$out"

# Wine's own C runtime lacks functions that NumPy calls, so Microsoft's is used, from conda-forge.
export WINEPREFIX=$out/wine WINEDEBUG=-all WINEDLLOVERRIDES='ucrtbase=n,b;mscoree,mshtml='
export WINEPATH="$out/python/Library/bin" LC_ALL=C.UTF-8
unset PYTHONPATH PYTHONUTF8
trap 'wineserver --kill || true' EXIT
windows_python() { wine "$out/python/python.exe" -P "$@"; }
install() {
    python -m pip install -q --no-compile --upgrade --target "$out/python/Lib/site-packages" \
        --platform win_amd64 --python-version 3.11 --only-binary :all: "$@"
}

if [ ! -e "$out/ready" ]; then
    micromamba create -qy -p "$out/python" --platform win-64 -c conda-forge python=3.11
    rm -r "${out:?}/python/lib" # Windows would take it for Lib.
    # pip judges which packages a system needs by the one that it runs on.
    install --group test-anywhere colorama tzdata tqdm narwhals
    # Packages written in Rust call this function, which Wine has only from version 9.
    $cc -shared -x c - -o "$out/python/bcryptprimitives.dll" -ladvapi32 <<'C'
unsigned char SystemFunction036(void *, unsigned long);
int ProcessPrng(void *bytes, unsigned long long count) { return SystemFunction036(bytes, count); }
C
    # A Dask cluster hangs unless the clock ticks coarsely, as it does on Windows itself.
    cat >"$out/python/Lib/sitecustomize.py" <<'PYTHON'
import functools, time
time.time = functools.partial(lambda now: now() * 64 // 1 / 64, time.time)
PYTHON
    wine winecfg -v win10
    touch "$out/ready"
fi

cat >"$out/cross.ini" <<INI
[binaries]
c = '$cc'
ar = '$cc-ar'
cython = 'cython'
[host_machine]
system = 'windows'
cpu_family = 'x86_64'
cpu = 'x86_64'
endian = 'little'
INI
# This describes the other Python to meson, in the format of PEP 739.
cat >"$out/build-details.json" <<JSON
{"schema_version": "1.0", "base_prefix": "python", "platform": "win-amd64",
 "language": {"version": "3.11"}, "implementation": {"name": "cpython"},
 "abi": {"flags": [], "extension_suffix": ".cp311-win_amd64.pyd", "stable_abi_suffix": ".pyd"},
 "libpython": {"link_extensions": true, "dynamic": "python311.dll",
               "dynamic-stableabi": "$out/python/python3.dll"},
 "c_api": {"headers": "include"}}
JSON
_PYTHON_HOST_PLATFORM=win-amd64 python -m pip wheel -q . --no-deps --no-build-isolation \
    --wheel-dir "$out/wheel" -Cbuild-dir="$out/meson" -Csetup-args=--cross-file="$out/cross.ini" \
    -Csetup-args=-Dpython.build_config="$out/build-details.json" -Csetup-args=-Dwerror=true \
    -Csetup-args=-Donly_build="${ONLY_BUILD:-}"
install --no-deps "$out"/wheel/*-abi3-win_amd64.whl

# Python under Wine needs pipes for its standard streams.
{
    windows_python examples/demo.py
    printf 'x,y\n0,1\n0,2\n9,1\n9,2\n' | windows_python -m kmeans_fast fit - -k 2
    windows_python tests/fingerprint.py | tr -d '\r' >"$out/bits"
    # This prints the results that Linux does not give, and fails if there are any.
    grep -vxFf <(python -P tests/fingerprint.py) "$out/bits" && exit 1
    echo "$(wc -l <"$out/bits") fits gave the same bits as on Linux."
    windows_python -m pytest -q "$@"
} < <(:) 2>&1 | cat
