#!/debugjob-image/opt/debugjob/payload/bin/busybox sh
# Where our image is mounted, this does the init container's work in the container itself. Then it
# goes on to start.sh if its first word is --start, and else to entrypoint.sh.
# Its variables start with _, as assigning to one that is exported would change the user's.
_payload=${0%/*}
_busybox=$_payload/bin/busybox
_root=/debugjob

# The volume is read-only. Python's files are copied to folders that any user may write, so that a
# Python of another version can cache its bytecode. Only what is large and seldom used is linked.
fill() (
    set -e
    umask 022
    cd "$_payload"
    "$_busybox" mkdir -p "$_root/bin"
    # These are half of the files, so they get a process of their own.
    copy debugpy &
    _files= _programs=
    for _each in * bin/*; do
        case $_each in
            bin | debugpy) ;;
            bin/py-spy | bin/gdb.tar.gz | pip.whl) "$_busybox" ln -sf "$PWD/$_each" "$_root/$_each" ;;
            bin/*) _programs="$_programs $_each" ;;
            *) _files="$_files $_each" ;;
        esac
    done
    "$_busybox" cp -Rf $_programs "$_root/bin"
    copy $_files
    [ ! -d ../ide ] || "$_busybox" ln -sfn "${_payload%/*}/ide" "$_root/ide"
    "$_busybox" chmod 777 "$_root/bin"
    wait $!
    : >"$_root/.filled"
)

copy() {
    "$_busybox" cp -Rf "$@" "$_root"
    (cd "$_root" && "$_busybox" find "$@" -type d -exec "$_busybox" chmod 777 {} +)
}

fill_once() {
    # A LeaderWorkerSet's container may have been here before.
    [ -e "$_root/.filled" ] || _problem=$(fill 2>&1)
    if [ ! -e "$_root/.filled" ]; then
        echo "debugjob: $_root could not be filled from the image volume: $_problem" >&2
        echo "$_root could not be filled from the image volume: $_problem" >/dev/termination-log
        exit 126
    fi
}

if [ "$1" = --start ]; then
    shift
    # The agent loads from the volume meanwhile, and then waits for this.
    fill_once &
    exec "$_busybox" sh "$_payload/start.sh" "$@"
fi
fill_once
exec "$_root/bin/busybox" sh "$_root/entrypoint.sh"
