# shellcheck shell=sh disable=SC2154
# Reaches the user's scratch space from inside a job, with the job's own token. Needs `portal`.

here=${POLDER_TOKEN_FILE%/*}

# call ROUTE PATH CURL-ARGUMENTS...
call() {
    # Every byte is escaped, since older curls cannot add a query to an upload.
    url=$portal/v1/scratch/$1\?path=$(printf %s "$2" | od -An -v -tx1 | tr -d '\n' | tr -s ' ' %)
    shift 2
    [ ! -s "$here/portal-ca" ] || set -- --cacert "$here/portal-ca" "$@"
    answer=$(mktemp "${target:-$here/answer}.XXXXXX") || exit
    trap 'rm -f "$answer"' EXIT
    status=$(printf 'header = "Authorization: Bearer %s"\n' "$(cat "$POLDER_TOKEN_FILE")" |
        curl --disable --config - --silent --show-error --globoff --retry 8 --retry-connrefused \
            --header 'Accept: text/plain' --write-out '%{http_code}' --output "$answer" "$@" "$url") || exit 1
    case $status in 2??) return ;; esac
    echo "polder-scratch: $(cat "$answer")" >&2
    exit 1
}

case $1:$# in
ls:[12]) call entries "$2" && cat "$answer" ;;
get:[23])
    target=${3:-.}
    [ ! -d "$target" ] || target=$target/${2##*/}
    case $target in /*) ;; *) target=./$target ;; esac
    call file "$2" && mv "$answer" "$target"
    ;;
put:[23])
    case $3 in '' | */) path=$3${2##*/} ;; *) path=$3 ;; esac
    case $2 in /*) file=$2 ;; *) file=./$2 ;; esac
    call file "$path" --upload-file "$file"
    ;;
rm:2) call file "$2" --request DELETE ;;
*)
    echo "usage: polder-scratch ls [PATH] | get PATH [FILE] | put FILE [PATH] | rm PATH" >&2
    exit 2
    ;;
esac
