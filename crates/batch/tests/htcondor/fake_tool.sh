#!/bin/sh
# Stands in for the HTCondor tool under whose name it is linked. See fake_tools.rs.
folder=${0%/*} tool=${0##*/condor_} words="$*"
printf '%s\n' "$tool $words" >>"$folder/calls"
daemon=${words#*-name } daemon=${daemon%% *}
case "$tool $words" in
"status "*-schedd*) query=schedds ;;
"status "*-direct*) query=direct ;;
"status "*"member(Machine"*) query=whole ;;
"status "*"DynamicSlot =!= true"*) query=slots ;;
"q "*-group-by*) query=groups-$daemon ;;
"q "*-factory*) query=factories-$daemon ;;
"q "*) query=jobs-$daemon ;;
"history "*) query=history-$daemon ;;
*) query=$tool ;;
esac
if [ -e "$folder/$query" ]; then . "$folder/$query"; fi
