#!/usr/bin/env bash
# Installs what the testbed's tests need: Mininet's helper programs, QEMU, and Debian's kernel, which is
# unpacked and not installed, so that this machine boots as before.
set -euo pipefail

kernel="${CORALQ_VM_KERNEL:-/var/cache/coralq/kernel}"
packages=(mininet bridge-utils net-tools iproute2 util-linux qemu-system-x86 busybox-static)
apt=(apt-get -qq -o DPkg::Lock::Timeout=300)

missing=()
for package in "${packages[@]}"; do
    [ "$(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
done
[ ${#missing[@]} -eq 0 ] && [ -e "$kernel/.complete" ] && exit

"${apt[@]}" update
if [ ${#missing[@]} -gt 0 ]; then
    # Mininet recommends Open vSwitch, which would start a service. The testbed uses a Linux bridge.
    DEBIAN_FRONTEND=noninteractive "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
fi

if [ ! -e "$kernel/.complete" ]; then
    scratch="$(mktemp -d)"
    trap 'rm -rf "$scratch"' EXIT
    chown _apt "$scratch" # apt downloads as this user.
    image="$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image-/ { print $2 }')"
    (cd "$scratch" && "${apt[@]}" download "$image")
    mkdir -p "$kernel"
    dpkg-deb --extract "$scratch"/*.deb "$kernel"
    touch "$kernel/.complete"
fi
