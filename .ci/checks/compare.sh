#!/bin/bash
# For the checks that compare Weir with Suricata 8 on a capture of their own.

# usage: compare_with_suricata RULES CAPTURE BEHIND_THE_SPLITTER BEHIND_TRIAGE IN_THE_BUNDLED_SENSOR
# Each limit is two words: the percentage of Suricata's findings that may be lost, and that may be extra.
compare_with_suricata() {
  local rules=$1 capture=$2 out=${1%.rules} tools=$SHARED/tools way lost extra
  local -A limits=([splitter]=$3 [triage]=$4 [sensor]=$5)
  export SURICATA=suricata8
  "$tools/run-suricata" "$rules" "$capture" "$out/alone"
  for way in splitter triage sensor; do
    echo "${out##*/}: $way"
    if [[ $way == sensor ]]; then
      "$WEIR" sense -q -r "$capture" -S "$rules" -l "$out/$way"
    else
      local triage=()
      [[ $way == splitter ]] || triage=(--triage --set triage.audit=0)
      "$WEIR" split -q -r "$capture" -S "$rules" --to "pcap:$out/$way" -n 1 "${triage[@]}"
      "$tools/run-suricata" "$rules" "$out/$way"/*.pcap "$out/$way"
    fi
    read -r lost extra <<<"${limits[$way]}"
    "$tools/alert-diff" -S "$rules" --max-lost "$lost" --max-extra "$extra" "$out/alone/eve.json" "$out/$way/eve.json"
  done
}
