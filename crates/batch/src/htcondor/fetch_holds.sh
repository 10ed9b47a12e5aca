# shellcheck shell=sh disable=SC2006,SC2016
# HTCondor expands its macros in this script, so commands are substituted with backquotes.
export LC_ALL=C PATH=/usr/bin:/bin
bin='$(BIN)' sbin='$(SBIN)' pipe='$(POLDER_PIPE)' usual='$(POLDER_FETCH_INTERVAL)'
saved='$(POLDER_DOWNTIMES)'
trap 'exit 0' TERM QUIT
trap 'exec /bin/sh -c "`"$bin/condor_config_val" POLDER_FETCH`" polder-holds' HUP
[ -p "$pipe" ] || mkfifo -m 600 "$pipe" || exit
chown -h --reference="${pipe%/*}" "$pipe"
exec 3<>"$pipe"
hex() { printf %s "$1" | od -An -v -tx1 | tr -dc 0-9a-f; }
key=Hold_`hex '$(STARTD_NAME)@$(FULL_HOSTNAME)'` host=Drain_`hex '$(FULL_HOSTNAME)'`

anonymously() {
  _CONDOR_SEC_CLIENT_NEGOTIATION=NEVER _CONDOR_SEC_CLIENT_AUTHENTICATION=NEVER \
    _CONDOR_SEC_CLIENT_ENCRYPTION=NEVER _CONDOR_SEC_CLIENT_INTEGRITY=NEVER \
    timeout 20 "$bin/condor_status" "$@" 2>/dev/null
}
logged_in() {
  _CONDOR_SEC_CLIENT_AUTHENTICATION='$(POLDER_AUTHENTICATION)' timeout 20 "$bin/condor_status" "$@"
}
# Each polder answers with "UNTIL INTERVAL;NAME = VALUE;...". With so low a limit, the collector
# answers without forking.
ask() {
  "$1" -subsystem PolderHolds -limit 9 -af \
    "strcat($key ?: Others ?: \"\", isString($host) ? strcat($host, RunTimes) : \"\")"
}
of_drain() { tr ';' '\n' | grep -E '^Polder(Downtimes|DrainAdmit|DrainTime|RollTime|CapTime) = '; }
save() {
  new=`mktemp "$saved.XXXXXX"` && printf '%s\n-\n' "$drain" >"$new" && chmod 644 "$new" &&
    sync "$new" && mv -fT "$new" "$saved"
}

own='DynamicSlot =!= true && PolderWorker == "$(STARTD_NAME)@$(FULL_HOSTNAME)"'
# From the startd, or from the collector if the startd refuses a stranger. Not if it hangs.
own_slots() {
  anonymously -direct "`head -n 1 '$(STARTD_ADDRESS_FILE)'`" -constraint "$own" "$@" ||
    { [ $? != 124 ] && logged_in -constraint "$own" "$@"; }
}
# Turns ads of the new syntax, in which users' text stays within its line, into the old one, and
# adds the settings. A list of the jobs' names is left out if the old syntax could misread it.
as_long() {
  SETTINGS=$settings STAMPS=$stamps awk -v now="`date +%s`" '/^\[/ {
    line = quote = ""; depth = 1
    for (i = 2; depth && i <= length($0); i++) {
      c = substr($0, i, 1)
      if (c == "\\") { c = c substr($0, ++i, 1); if (c == "\\\\") c = "\\" }
      else if (quote != "") { if (c == quote) quote = "" }
      else if (c == "\"" || c == "\047") quote = c
      else if (c == "[") depth++
      else if (c == "]") depth--
      if (depth > 1 || quote != "" || (depth && c != ";")) { line = line c; continue }
      if (line !~ /^ *(LastHeardFrom |Child.*[\\[\047])/) print line
      line = ""
    }
    print ENVIRON["SETTINGS"] "\n" ENVIRON["STAMPS"] "\nMyCurrentTime = " now "\n"
  }'
}
# A startd does not send its slots' ads when a cron job changes them, and the negotiator must know.
# If a job comes or goes meanwhile, the startd's newer ad may be replaced, so this is done again.
advertise() {
  # The startd adds these only as it sends an ad.
  stamps=`logged_in -constraint "$own" -limit 1 -af:lrng DaemonStartTime DaemonLastReconfigTime \
    UpdateSequenceNumber | grep '[0-9]$'` || return
  for _ in 1 2 3; do
    before=`own_slots -af Cpus State` || return
    own_slots -long:new | as_long | timeout 20 "$sbin/condor_advertise" -multiple UPDATE_STARTD_AD
    [ "$before" != "`own_slots -af Cpus State`" ] || return
  done
}
# Whether the startd's cron job has read the pipe. If not, the startd knows of no hold.
is_taken() {
  for _ in 1 2 3 4 5 6 7 8 9 10; do
    sleep 0.2 3>&-
    [ -n "`dd iflag=nonblock bs=64k count=1 if="$pipe" 2>/dev/null`" ] || return 0
    printf '%s\n-\n' "$settings" >&3
  done
  return 1
}

answer=unknown records='' settings='' logins=0 interval=$usual
drain=`{ of_drain <"$saved"; } 2>/dev/null` || { drain='PolderDowntimes = ""' && save; }
# The first wait differs between workers, so that they do not all ask at once.
nap=`od -An -N2 -tu2 /dev/urandom | awk -v most="$usual" '{ print $1 % most + 1 }'`
while :; do
  # A login costs the collector more than a query. So an anonymous query looks for a change, but
  # only an answer after a login is believed.
  failure=''
  [ "$logins" != 0 ] || seen=`ask anonymously` || logins=30
  if [ "$logins" != 0 ] || [ "$seen" != "$answer" ]; then
    [ "$logins" = 0 ] || logins=`awk "BEGIN { print $logins - 1 }"`
    if seen=`ask logged_in 2>&1`; then
      answer=$seen
    else
      failure=`printf %s "${seen:-no answer}" | tr -cs 'A-Za-z0-9.:_-' ' ' | cut -c1-200`
    fi
  fi
  changed=''
  if [ "$handled" != "$failure;$answer" ]; then
    handled="$failure;$answer" changed=yes interval=$usual
    # A collector that has just restarted has no answer, which does not end a hold.
    if found=`printf '%s\n' "$answer" | grep -E '^[0-9]+ [1-9][0-9]?;'`; then
      records=`printf '%s\n' "$found" | sort -n`
      interval=`printf '%s\n' "$found" | sed 's/^[0-9]* //; s/;.*//' | sort -n | head -n 1`
    fi
    # Only an answer that names this host ends its downtimes.
    if found=`printf '%s\n' "$answer" | of_drain` && [ "$found" != "$drain" ]; then
      drain=$found
      save
    fi
    # Every name is set each time, which overrides what a user may have set on the startd.
    earlier=$settings
    settings=`printf '%s;' 'PolderOwner = ""' 'PolderSlotId = 0' 'PolderInBlock = false' \
      'PolderAdmit = true' 'PolderHoldUntil = 0' 'PolderProbe = ""' "$records" \
      "PolderFetchError = \"$failure\"" | tr ';' '\n' |
      grep -E '^Polder(Owner|SlotId|InBlock|Admit|HoldUntil|Probe|FetchError) = '
      printf '%s\n' "$drain"`
    [ "$settings" != "$earlier" ] || changed=''
  fi
  printf '%s\n-\n' "$settings" >&3
  if [ -n "$changed" ]; then
    if is_taken; then advertise >/dev/null 2>&1; else handled='' settings=''; fi
  fi
  [ "$nap" -le "$interval" ] || nap=$interval
  sleep "$nap" 3>&- &
  wait $!
  nap=99
done
