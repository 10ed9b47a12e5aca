# shellcheck shell=sh disable=SC2154
# Writes to a URL. Needs `scheme`, `authority`, `folder`, `token` and, to deliver, `mark`; uses the
# files `credential` and `trust` if they are in the present folder. A secret never appears on a
# command line.

# deliver FILE NAME OTHER_NAME: prints the name that the file got. It replaces only what has the
# section's own mark. OTHER_NAME, which no other section uses, is for when NAME may be another's.
deliver() {
    if ! is_taken "$2"; then
        create "$1" "$2" >/dev/null
        case $? in
        0) echo "$2" && return ;;
        "$CONTESTED") ;;
        *) is_taken "$2" || return 1 ;;
        esac
    fi
    if is_own "$2"; then name=$2; else name=$3; fi
    send "$1" "$name" >/dev/null && echo "$name"
}
CONTESTED=200

# is_taken NAME: false also if the server cannot be reached, since `create` will then say why.
is_taken() {
    case $scheme in
    scp) echo "ls $folder/$1" | with_sftp ;;
    https) ! is_absent "$1" && case $http_status in '' | 408 | 429 | 50[!1]) false ;; esac ;;
    root) with_xrootd xrdfs "$authority" stat "$folder/$1" ;;
    esac >/dev/null 2>&1
}

# is_own NAME: whether the file begins with the section's mark.
is_own() {
    : >first-bytes
    # shellcheck disable=SC3045 # dash, bash and BusyBox all have `ulimit -c`.
    case $scheme in
    # sftp gets only whole files, but a limit on their size ends it.
    scp) (ulimit -c 0 && ulimit -f 1 && echo "get $folder/$1 first-bytes" | with_sftp) ;;
    https) read_start "$1" ;;
    root) with_xrootd xrdfs "$authority" cat "$folder/$1" | head -c 512 >first-bytes ;;
    esac >/dev/null 2>&1
    has_mark
}

has_mark() {
    case "/$(tr -c 'a-z0-9-' / <first-bytes)/" in *"/$mark/"*) ;; *) false ;; esac
}

# create FILE NAME: fails if the name is taken, even at the same moment.
create() {
    case $scheme in
    # Without -l, OpenSSH's rename replaces.
    scp) send_by_sftp "$1" "$2" -l ;;
    https) create_by_https "$1" "$2" ;;
    root) with_xrootd xrdcp --nopbar --path --posc "$1" "root://$authority/$folder/$2" ;;
    esac
}

# send FILE NAME: the file gets its name only once it is whole, where the protocol allows.
send() {
    case $scheme in
    scp) send_by_sftp "$1" "$2" ;;
    https) put "$1" "$2" ;;
    root) with_xrootd xrdcp --nopbar --force --path --posc "$1" "root://$authority/$folder/$2" ;;
    esac
}

# send_by_sftp FILE NAME [RENAME_OPTION]
send_by_sftp() {
    partial=.$2.$token
    {
        above=
        for part in $(echo "$folder" | tr / ' '); do
            above=$above/$part
            echo "-mkdir $above"
        done
        echo "put $1 $folder/$partial"
        echo "rename $3 $folder/$partial $folder/$2"
    } | with_sftp && return
    drop "$partial" 2>/dev/null
    return 1
}

# Many servers ignore If-None-Match, so writers first settle who may have the name, by Lamport's
# splitter: each signs one file, takes a second if it is free, and wins if the first is still its own.
create_by_https() {
    echo "$mark" >claim
    put claim ".$2.last" || return
    outcome=$CONTESTED
    if { is_absent ".$2.taken" || has_mark; } && put claim ".$2.taken" && is_own ".$2.last"; then
        ! is_absent "$2" || { put "$1" "$2" --header 'If-None-Match: *'; outcome=$?; }
        drop ".$2.taken" 2>/dev/null
    fi
    drop ".$2.last" 2>/dev/null
    return "$outcome"
}

is_absent() {
    read_start "$1" 2>/dev/null
    case $http_status in 404 | 410) ;; *) false ;; esac
}

# read_start NAME: fills the file `first-bytes`, and sets `http_status` if the server answers.
read_start() {
    : >answer
    with_curl --range 0-511 --header 'Cache-Control: no-cache' --dump-header answer \
        "https://$authority$folder/$1" | head -c 512 >first-bytes
    http_status=
    while read -r word number _; do
        case $word in HTTP/*) http_status=${number%%[!0-9]*} ;; esac
    done <answer
}

# put FILE NAME [CURL_ARGUMENT...]
put() (
    file=$1 url=https://$authority$folder/$2
    shift 2
    answer=$(with_curl --output /dev/null --write-out '%{http_code} %{num_redirects}' "$@" --upload-file "$file" "$url") || exit
    case $answer in 2??" 0") exit ;; esac
    # Storage redirects to its disk servers, but so does a sign-in page.
    with_curl --head "$url" | tr -d ' \r' | grep -qix "content-length:$(($(wc -c <"$file")))" && exit
    echo "the server sent the upload elsewhere, and does not have the file" >&2
    exit 1
)

# drop NAME
drop() {
    case $scheme in
    scp) echo "rm $folder/$1" | with_sftp ;;
    https) with_curl --output /dev/null --request DELETE "https://$authority$folder/$1" ;;
    root) with_xrootd xrdfs "$authority" rm "$folder/$1" ;;
    esac
}

is_proxy() {
    [ -s credential ] && read -r first <credential && [ "${first#-----}" != "$first" ]
}

with_sftp() {
    set -- -o LogLevel=ERROR -b - -o BatchMode=yes -o ConnectTimeout=20 -o ServerAliveInterval=30
    [ ! -s credential ] || set -- "$@" -i credential -o IdentitiesOnly=yes
    [ ! -s trust ] || set -- "$@" -o UserKnownHostsFile=trust
    # Only the last complaint matters; those before are about folders that exist.
    complaints=$(sftp "$@" "sftp://$authority" 2>&1 >/dev/null) && return
    echo "$complaints" | grep -v -e mkdir -e 'create directory' >&2
    return 1
}

with_curl() {
    [ ! -s trust ] || set -- --cacert trust "$@"
    if is_proxy; then
        set -- --cert ./credential "$@"
    elif [ -s credential ]; then
        { printf 'Authorization: Bearer ' && cat credential; } >header
        set -- --header @header "$@"
    fi
    curl --disable --silent --show-error --fail --location --proto =https --globoff \
        --connect-timeout 20 --speed-limit 1 --speed-time 120 "$@"
}

with_xrootd() (
    export XRD_CONNECTIONWINDOW=20 XRD_CONNECTIONRETRY=1
    [ ! -s trust ] || export X509_CERT_FILE="$PWD/trust"
    if is_proxy; then
        export X509_USER_PROXY="$PWD/credential"
    elif [ -s credential ]; then
        export BEARER_TOKEN_FILE="$PWD/credential"
    fi
    "$@"
)
