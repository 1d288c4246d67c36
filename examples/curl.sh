#!/bin/sh
# Download tasks, forecast them and read the result, with nothing but curl and awk.
# Needs STRESSCAST_URL and STRESSCAST_TOKEN. Writes tasks.csv and forecasts.csv in the current folder.
set -eu

call() {
    path=$1
    shift
    curl --silent --show-error --fail-with-body --header "Authorization: Bearer $STRESSCAST_TOKEN" \
        "$@" "$STRESSCAST_URL/v1/$path"
}

# One row for each task and step: unique_id,ds,y
call "batches/discovery/tasks?format=csv" --output tasks.csv

# Forecast each context's mean, at all 192 leads.
awk -F, 'NR > 1 { sum[$1] += $3; steps[$1]++ }
    END {
        print "id,lead,point"
        for (id in sum) for (lead = 1; lead <= 192; lead++) printf "%s,%d,%.9f\n", id, lead, sum[id] / steps[id]
    }' tasks.csv > forecasts.csv

submission=$(call "batches/discovery/submissions?model=context-mean" --data-binary @forecasts.csv)
id=$(printf '%s' "$submission" | sed 's/^{"id":"\([^"]*\)".*/\1/')

# `wait` holds the answer until the submission is scored.
call "submissions/$id?wait=60"
