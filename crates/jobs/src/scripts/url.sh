# shellcheck shell=sh disable=SC2154
# Writes to a URL. Needs `scheme`, `authority` and `folder`; uses the files `credential` and
# `trust` if they are in the present folder. A secret never appears on a command line.

# send FILE NAME: the file gets its name only once it is whole, where the protocol allows.
send() {
    case $scheme in
    scp)
        {
            above=
            for part in $(echo "$folder" | tr / ' '); do
                above=$above/$part
                echo "-mkdir $above"
            done
            echo "put $1 $folder/.$2.$token"
            echo "rename $folder/.$2.$token $folder/$2"
        } | with_sftp
        ;;
    https)
        answer=$(with_curl --write-out '%{http_code} %{num_redirects}' --upload-file "$1" "https://$authority$folder/$2") || return
        case $answer in 2??" 0") return ;; esac
        # Storage redirects to its disk servers, but so does a sign-in page.
        with_curl --head --dump-header - "https://$authority$folder/$2" | tr -d ' \r' |
            grep -qix "content-length:$(($(wc -c <"$1")))" && return
        echo "the server sent the upload elsewhere, and does not have the file" >&2
        return 1
        ;;
    root) with_xrootd xrdcp --nopbar --force --path --posc "$1" "root://$authority/$folder/$2" ;;
    esac
}

# drop NAME
drop() {
    case $scheme in
    scp) echo "rm $folder/$1" | with_sftp ;;
    https) with_curl --request DELETE "https://$authority$folder/$1" ;;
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
        --connect-timeout 20 --speed-limit 1 --speed-time 120 --output /dev/null "$@"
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
