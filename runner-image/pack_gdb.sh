# Packs Debian's gdb with its libraries and their licences, into the archive that $1 names.
set -eu
mkdir -p /gdb/lib /gdb/copyright
cp /usr/bin/gdb /gdb
cp "$(ldd /usr/bin/gdb | grep -o '/[^ ]*/ld-[^ ]*')" /gdb/lib/ld.so
libraries="$(ldd /usr/bin/gdb | awk '/=>/ {print $3}') $(ls /lib/*/libthread_db.so.1)"
cp $libraries /usr/lib/*/gconv/gconv-modules /usr/lib/*/gconv/UTF-[13]*.so /gdb/lib
for file in /usr/bin/gdb $libraries; do
    package=$(dpkg --search "*/$(basename "$file")" | head -n 1 | cut -d: -f1)
    cp "/usr/share/doc/$package/copyright" "/gdb/copyright/$package" || true
done
tar -czf "$1" -C /gdb .
