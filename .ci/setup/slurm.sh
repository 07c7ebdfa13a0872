#!/usr/bin/env bash
# Installs what the private Slurm clusters of the tests need: Debian 12's Slurm 22.05 with slurmdbd, and
# Debian 13's Slurm 24.11 in a chroot, because soft time limits need 23.11 or later.
set -euo pipefail

root="${CORALQ_SLURM_CHROOT:-/var/cache/coralq-tests/slurm-24.11}"
packages=(slurmctld slurmd slurmdbd slurm-client munge mariadb-server lua5.1 lua5.4 lua-socket
    debootstrap debian-archive-keyring eatmydata iproute2 openssl faketime systemd)

missing=()
for package in "${packages[@]}"; do
    [ "$(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
done
if [ ${#missing[@]} -gt 0 ]; then
    apt-get -o DPkg::Lock::Timeout=300 update -qq
    DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -y -qq --no-install-recommends \
        "${missing[@]}" >/dev/null
fi

if [ ! -e "$root/.complete" ]; then
    rm -rf --one-file-system "$root"
    mkdir -p "$root"
    # The private mount namespace keeps debootstrap's mounts from outliving it.
    unshare --mount eatmydata debootstrap --variant=minbase \
        --include=slurmctld,slurmd,slurm-client,munge,lua-socket trixie "$root" >/dev/null
    touch "$root/.complete"
fi
