# Compiles the kernels into the image.
set -eu
home=$(cd "$(dirname "$0")/.." && pwd)
. "$home/container/processor.sh"
NUMBA_CACHE_DIR=$home/kernels "$home/venv/bin/python" "$home/container/exercise.py"
chmod -R a+rX "$home/kernels" "$home/container"
