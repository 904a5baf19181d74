#!/bin/sh
# Runs the kernel tests on an emulated Ice Lake, for machines that lack AVX-512 VNNI.
#
#   emulate-vnni.sh VMLINUZ [MODEL]
#
# VMLINUZ is a Linux image, such as the one in Debian's linux-image-cloud-amd64. With the name of
# a model that is in Sooner's cache, the encoder's reference vectors are checked too.
# Needs Debian's bochs, bochs-term, busybox-static, cpio, genisoimage, isolinux and syslinux-common.
set -eu
vmlinuz=$(realpath "$1")
model=${2:-}
cd "$(dirname "$0")/../.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/root" "$work/iso"

export CGO_ENABLED=0
go test -c -o "$work/root/kernel.test" ./kernel
# The garbage collector's own AVX-512 code crashes under Bochs 2.7, even with our assembly off.
# This setting turns that code off and leaves VNNI on.
tests='export GODEBUG=cpu.avx512bw=off; /kernel.test -test.v -test.skip Emulated'
if [ -n "$model" ]; then
	go test -c -o "$work/root/encoder.test" ./encoder
	cp -r encoder/testdata "$work/root"
	mkdir -p "$work/root/cache/models/$model"
	cp -r "${SOONER_CACHE_DIR:-$HOME/.cache/sooner}/models/$model/." "$work/root/cache/models/$model"
	tests="$tests && SOONER_CACHE_DIR=/cache /encoder.test -test.v -test.run 'Matches/${model#*/}/vnni'"
fi

cd "$work"
cp /bin/busybox root
printf '#!/busybox sh\n%s && echo ALL PASSED\n/busybox sleep 1\n/busybox reboot -f\n' "$tests" >root/init
chmod +x root/init
(cd root && find . | cpio --quiet -o -H newc) >iso/initrd
cp "$vmlinuz" iso/vmlinuz
cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 iso
# Linux rejects the sizes that Bochs 2.7 reports for compacted XSAVE, and would turn AVX off.
cat >iso/isolinux.cfg <<EOF
default vmlinuz initrd=initrd console=ttyS0,115200 quiet mitigations=off clearcpuid=xsaves,xsavec,pku,fsrm rootfstype=ramfs cryptomgr.notests reboot=t panic=-1
EOF
genisoimage -quiet -o boot.iso -b isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table iso
cat >bochsrc <<EOF
cpu: model=corei7_icelake_u, ips=200000000, reset_on_triple_fault=0
memory: guest=2048, host=2048
ata0-master: type=cdrom, path=boot.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=console
display_library: term
sound: driver=dummy
speaker: enabled=0
log: bochs.log
panic: action=fatal
EOF
printf 'continue\nquit\n' >commands
# Bochs wants a terminal, and reports the triple fault that ends the run as a failure.
TERM=vt100 script -qc 'bochs -q -f bochsrc -rc commands' screen </dev/null >/dev/null || true
cat console
grep -q 'PASS: TestVNNIEqualsAVX2' console
grep -q 'ALL PASSED' console
