#!/usr/bin/env bash
# package.sh FOLDER: makes the last commit's tarball there, and Debian's packages from that tarball.
set -euo pipefail

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
mkdir -p "$1"
results=$(readlink -f "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# Packages take their files' modes from this.
umask 022

# From a clone, so that the version too is the commit's, whatever has been edited since.
git clone --quiet "$root" "$work/clone"
meson setup "$work/dist" "$work/clone" -Dexamples=false
meson dist -C "$work/dist" --no-tests

tarball=$(echo "$work"/dist/meson-dist/relive-*.tar.xz)
name=$(basename "$tarball" .tar.xz)
cd "$work"
cp "$tarball" "${name/-/_}.orig.tar.xz"
tar --extract --no-same-owner --file "$tarball"
cd "$name"
cp -r packaging/debian .
dpkg-buildpackage --no-sign

mv "$tarball" "$tarball.sha256sum" "$work"/*.{deb,dsc,tar.xz,buildinfo,changes} "$results"
