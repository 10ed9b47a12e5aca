# shellcheck shell=sh disable=SC2154
# Chooses what a section returns, and packs it.

# Whatever changes after this has a later ctime than `unpacked`, however coarse the clock is.
mark_unpacked() {
    echo >unpacked
    said=$(find unpacked -cnewer unpacked 2>&1) || fault "the worker needs GNU find: $said"
    until echo >later && [ -n "$(find later -newer unpacked)" ]; do
        [ -s later ] || fault "cannot write to $top"
        sleep 0.01 2>/dev/null || sleep 1
    done
}

# Lists in `chosen` what --keep names. If that is nothing, a mistyped pattern must not lose the results.
choose() {
    printf '%s\0' "$stem/work" >chosen
    if [ -n "$has_keep" ]; then
        find_kept >kept || return
        if [ -s kept ]; then cat kept >>chosen && return; fi
        echo "polder: no file matches --keep, so all that the section made is returned" >>"$stem/stderr"
    fi
    find "$stem/work" -name __pycache__ -prune -o \( -type f -o -type l \) -cnewer unpacked -print0 >>chosen
}

# pack LIST: the logs come first, so that they can be read without unpacking the rest. The first ten
# bytes, which are gzip's header, make way for a header that has the section's mark as its comment.
pack() {
    status=$({
        { tar -czf - --no-recursion "$stem/stdout" "$stem/stderr" --null -T "$1"; echo $? >&3; } |
            { printf '\037\213\010\020\0\0\0\0\0\003%s\0' "$mark" && tail -c +11 || echo cut >&3; } >output.tar.gz
    } 3>&1 2>>"$top/pack-errors")
    # GNU tar gives 1 if a file changed while it was read. For others that is a failure.
    case $status:$(tar --version 2>&1) in 0:* | 1:*GNU*) ;; *) false ;; esac
}

pack_results() {
    choose 2>>pack-errors && pack chosen
}

# What follows the fields of a result.
describe() {
    log=$top/$stem/stderr
    [ -s "$log" ] || log=$top/$stem/stdout
    cat "$top/usage" 2>/dev/null
    echo
    tail -n 10 "$log" | tail -c 4000
}

# send_record KIND: a batch system returns no files of a section that it stops, but has by then passed on
# the wrapper's standard output. So an archive goes there, with a line after it by which to find it.
send_record() {
    { echo "wall=$(($(date +%s) - began))" && describe; } >so-far
    cat so-far output.tar.gz
    printf '\npolder-record %s %s %s\n' "$(wc -c <so-far)" "$(wc -c <output.tar.gz)" "$1"
}

# send_logs BYTES KIND: only their ends.
send_logs() (
    mkdir -p "ends/$stem" && cd ends || exit
    for log in stdout stderr; do tail -c "$1" "$top/$stem/$log" >"$stem/$log"; done
    pack /dev/null && send_record "$2"
)
