# shellcheck shell=sh disable=SC2154
# Google forgets the deadline of a machine that powers off, and bills its disks until it is deleted.

# The token goes through a pipe, as anyone can read a command's arguments.
delete_itself() {
    account=http://169.254.169.254/computeMetadata/v1/instance/service-accounts/default
    token=$(curl -fsS -m 5 --retry 2 --noproxy '*' -H 'Metadata-Flavor: Google' $account/token |
        sed -n 's/.*"access_token" *: *"\([^"]*\)".*/\1/p')
    [ -n "$token" ] &&
        echo "header = \"Authorization: Bearer $token\"" | curl -fsS -m 10 --retry 2 -K - -X DELETE -o /dev/null "$own_url"
}

[ -z "$own_url" ] || delete_itself
# The budget has paid for this wait, and polder ends it sooner if it runs. Google may begin 30 s late.
until is_past $((deleted_at + 60)); do sleep 2; done
