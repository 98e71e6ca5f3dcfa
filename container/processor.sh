# numba would compile for the exact processor that built the image, and then find no use for that
# on another. x86-64-v3 is AVX2 and FMA, which servers have had since about 2015.
if grep -qsw avx2 /proc/cpuinfo && grep -qw fma /proc/cpuinfo; then
    export NUMBA_CPU_NAME=x86-64-v3
else
    export NUMBA_CPU_NAME=generic
fi
export NUMBA_CPU_FEATURES=
