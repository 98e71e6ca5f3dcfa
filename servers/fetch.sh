#!/bin/sh
# Links the servers and tools into .servers/bin, fetching those that the machine lacks.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
home=$(dirname "$here")/.servers
mkdir -p "$home/bin"

# works TOOL PATH: whether PATH is a usable TOOL. Compose 1 is too old, and Kafka 4 needs Java 17.
works() {
    [ -x "$2" ] || return 1
    [ "$1" != docker-compose ] || "$2" config --help | grep -q -- --format || return 1
    [ "$1" != java ] || "$2" -version 2>&1 | grep -Eq 'version "(1[7-9]|[2-9][0-9])'
}

from_conda() {
    conda=$(command -v micromamba || command -v mamba || command -v conda) || return 1
    [ "$2" != - ] || return 1
    "$conda" create --quiet --yes --prefix "$home/conda/$1" --override-channels -c conda-forge "$2" >&2
}

from_apt() {
    [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null || return 1
    apt-get update -qq >&2
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "$1" >&2
}

# Installing Debian's package would also start a Prometheus, so it is only unpacked.
from_deb() {
    command -v apt-get >/dev/null || return 1
    [ "$(id -u)" != 0 ] || apt-get update -qq >&2
    mkdir -p "$home/deb"
    (cd "$home/deb" && apt-get download -qq "$1" >&2 && dpkg-deb -x "$1"_*.deb . && rm "$1"_*.deb)
}

# need TOOL CONDA_PACKAGE DEBIAN_PACKAGE
need() {
    works "$1" "$home/bin/$1" && return
    for source in path conda debian; do
        case $source/$3 in
        path/*) found=$(command -v "$1" || true) ;;
        conda/*) from_conda "$1" "$2" || true; found=$home/conda/$1/bin/$1 ;;
        debian/prometheus)
            found=$home/deb/usr/bin/$1
            [ -x "$found" ] || from_deb "$3" || true ;;
        debian/*) from_apt "$3" || true; found=/usr/bin/$1 ;;
        esac
        works "$1" "$found" && ln -sf "$found" "$home/bin/$1" && return
    done
    echo "cannot fetch $1: put it on PATH (Debian's package is $3), or install micromamba" >&2
    exit 1
}

# Only the tests need these.
if [ "${1-}" = checkers ]; then
    need docker-compose docker-compose docker-compose
    need kustomize kustomize kustomize
    exit
fi

need java openjdk=17 default-jre-headless
need redis-server redis-server redis-server
need prometheus prometheus prometheus
need promtool - prometheus
need kcat kafkacat kcat
need openssl openssl openssl

if ! cmp -s "$here/pom.xml" "$home/kafka/pom.xml"; then
    need mvn maven maven
    rm -rf "$home/kafka"
    PATH=$home/bin:$PATH mvn --quiet --batch-mode --file "$here/pom.xml" \
        dependency:copy-dependencies -DoutputDirectory="$home/kafka"
    cp "$here/pom.xml" "$home/kafka/pom.xml"
fi
