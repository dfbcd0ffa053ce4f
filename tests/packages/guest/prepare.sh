#!/bin/sh
# Make a fresh Debian root into a system that boots, and leave its kernel in /kernel.
set -eu
export DEBIAN_FRONTEND=noninteractive

# The machine has no network, so what the packages depend on must be there.
apt-get -qq update
apt-get -qqy satisfy --no-install-recommends systemd-sysv kmod rpm libcurl4 \
    "$(dpkg-deb --field /mnt/release.deb Depends)"

mkdir /kernel
cd /kernel
apt-cache depends --recurse --important linux-image-cloud-amd64 linux-headers-cloud-amd64 |
    grep -E '^linux-(image|headers|kbuild)-[0-9]' | xargs apt-get -qq download
for package in *.deb; do
    dpkg-deb --extract "$package" .
done

# The hardware stays as it is while gpukeel is removed and upgraded.
mkdir -p /opt/hardware /dev/shm
tar -xf /mnt/gpukeel-*.tar.gz -C /opt/hardware --strip-components=1
/opt/hardware/bin/gpukeel-sim create /dev/shm/node
/opt/hardware/bin/gpukeel-sim env --node /dev/shm/node |
    grep -E '^GPUKEEL_(SIM_NODE|ROOT|NVML)=' >/etc/default/gpukeel
tar -cf /opt/hardware/node.tar -C /dev/shm node
rm -r /dev/shm/node /opt/hardware/bin/gpukeel /opt/hardware/bin/gpukeeld /var/lib/apt/lists

cp /mnt/*.service /etc/systemd/system
systemctl enable node.service shell.service
systemctl mask getty.target apt-daily.timer apt-daily-upgrade.timer e2scrub_reap.service \
    dpkg-db-backup.timer ldconfig.service
