{{/* From a network's subnets to its IPAM configs. "model" is the one that "rdma.model" is filling. */}}

{{/* (dict root model where pool spec config multus): puts "ipam" into the config or its rails. */}}
{{- define "rdma.addAddresses" -}}
{{- $byRail := .spec.railSubnets | default dict -}}
{{- $entries := dict -}}
{{- range .config.rails -}}
  {{- $_ := set $entries (include "rdma.linkName" .) . -}}
{{- end -}}
{{- if and (hasKey .config "ipam") (or .spec.subnet $byRail) -}}
  {{- fail (printf "%s: give subnet or an ipam, not both" .where) -}}
{{- end -}}
{{- if and .spec.routed (not (or .spec.subnet $byRail)) -}}
  {{- fail (printf "%s: routed goes with subnet or railSubnets. An ipam of your own takes that key itself." .where) -}}
{{- end -}}
{{- range $link, $_ := $byRail -}}
  {{- $rail := splitList "/" $link | first -}}
  {{- if and $.pool.rails (not (has $rail $.pool.rails)) -}}
    {{- fail (printf "%s: railSubnets names rail %q, which is not among the pool's rails" $.where $rail) -}}
  {{- else if hasKey (get $entries $link | default dict) "ipam" -}}
    {{- fail (printf "%s: give rail %q a subnet or an ipam, not both" $.where $link) -}}
  {{- end -}}
  {{- include "rdma.checkPlaneExists" (list $.model (printf "%s: railSubnets" $.where) $link) -}}
{{- end -}}
{{- range prepend (.config.rails | default list) .config -}}
  {{- if eq (dig "ipam" "type" "" .) "rdma-cni" -}}
    {{- include "rdma.checkOwnIpam" (list $ $.where .ipam) -}}
  {{- else if .ipam -}}
    {{- include "rdma.checkExternalIpam" (list $ .ipam) -}}
  {{- end -}}
{{- end -}}

{{- if and .spec.subnet (not .pool.rails) -}}
  {{- $_ := set .config "ipam" (include "rdma.ipam" (list . .where .spec.subnet 0) | fromJson) -}}
{{- end -}}
{{- if or $byRail (and .spec.subnet .pool.rails) -}}
  {{- $places := include "rdma.railPlaces" . | fromJson -}}
  {{- $named := list -}}
  {{- range concat (keys $byRail) (keys $entries) -}}
    {{- $named = append $named (splitList "/" . | first) -}}
  {{- end -}}
  {{- $_ := set .config "rails" list -}}
  {{- range .pool.rails | default (uniq $named | sortAlpha) -}}
    {{- include "rdma.addRail" (dict "network" $ "rail" . "entries" $entries "places" $places) -}}
  {{- end -}}
{{- end -}}
{{- include "rdma.checkAddressed" . -}}
{{- include "rdma.noteBlocks" . -}}
{{- end -}}

{{/* (dict network rail entries places): appends the entries of a rail and of its planes to the config. */}}
{{- define "rdma.addRail" -}}
{{- $network := .network -}}
{{- $byRail := $network.spec.railSubnets | default dict -}}
{{- $planes := dig .rail 0 $network.model.planes | int -}}
{{- $where := printf "%s, rail %s" $network.where .rail -}}
{{- $entry := get .entries .rail | default (dict "rail" .rail) -}}
{{- $subnet := list -}}
{{- if hasKey $byRail .rail -}}
  {{- $subnet = list (get $byRail .rail) 0 -}}
{{- else if and (hasKey .places .rail) (not (hasKey $entry "ipam")) -}}
  {{- $subnet = list $network.spec.subnet (get .places .rail) -}}
{{- end -}}
{{- if and $subnet (not $planes) -}}
  {{- $_ := set $entry "ipam" (include "rdma.ipam" (concat (list $network $where) $subnet) | fromJson) -}}
{{- end -}}
{{- $added := ternary (list $entry) list (or (not $planes) (gt (len $entry) 1)) -}}
{{- range $plane := until (max $planes 1 | int) -}}
  {{- $link := printf "%s/%d" $.rail $plane -}}
  {{- $where := printf "%s, plane %d" $where $plane -}}
  {{- $entry := get $.entries $link | default (dict "rail" $.rail "plane" $plane) -}}
  {{- $own := get $byRail $link -}}
  {{- if and $planes $subnet (not $own) (not (hasKey $entry "ipam")) -}}
    {{- $own = include "rdma.planeRanges" (concat (list $where) $subnet (list $plane)) | fromJsonArray -}}
  {{- end -}}
  {{- with $own -}}
    {{- $_ := set $entry "ipam" (include "rdma.ipam" (list $network $where . 0) | fromJson) -}}
  {{- end -}}
  {{- if gt (len $entry) 2 -}}
    {{- $added = append $added $entry -}}
  {{- end -}}
{{- end -}}
{{- $_ := set $network.config "rails" (concat $network.config.rails $added) -}}
{{- end -}}

{{/* Fails for a network that leaves a link without addresses of its own, and may not mean to. */}}
{{- define "rdma.checkAddressed" -}}
{{- $all := .pool.rails | default list -}}
{{- $addressed := list -}}
{{- range .config.rails -}}
  {{- $all = append $all .rail -}}
  {{- if hasKey . "ipam" -}}
    {{- $addressed = append $addressed (include "rdma.linkName" .) -}}
  {{- end -}}
{{- end -}}
{{- if not (or (hasKey .config "ipam") .config.rails) -}}
  {{- fail (printf "%s: its network needs a subnet or an ipam (\"ipam: {}\" for no addresses)" .where) -}}
{{- end -}}
{{- $sharesGateway := and (not (empty .spec.routed)) (hasKey .config "ipam") -}}
{{- range $rail := ternary (keys .model.planes | sortAlpha) $all $sharesGateway -}}
  {{- $planes := dig $rail 1 $.model.planes | int -}}
  {{- range until $planes -}}
    {{- $link := printf "%s/%d" $rail . -}}
    {{- if or (has $rail $addressed) (has $link $addressed) -}}
    {{- else if $sharesGateway -}}
      {{- fail (printf "%s: each plane of rail %q needs a routed subnet of its own; list the pool's rails" $.where $rail) -}}
    {{- else if and $addressed (not (hasKey $.config "ipam")) -}}
      {{- fail (printf "%s: rail %q needs a subnet or an ipam, as rail %q has (\"ipam: {}\" for no addresses)" $.where (ternary $rail $link (eq $planes 1)) (first $addressed)) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/*
As JSON, how many subnets after "subnet" each rail's is. A rail keeps the place that it had in the
installed revision, and a new one goes after all that ever had one.
*/}}
{{- define "rdma.railPlaces" -}}
{{- $places := dict -}}
{{- if and .spec.subnet .pool.rails -}}
  {{- $first := first (include "rdma.ranges" (list .where .spec.subnet 0) | fromJsonArray) -}}
  {{- $order := concat (dig "railOrder" $first.subnet list .model.installed) .pool.rails | uniq -}}
  {{- $_ := set .model.railOrder $first.subnet $order -}}
  {{- range $place, $rail := $order -}}
    {{- $_ := set $places $rail $place -}}
  {{- end -}}
  {{- range $place, $rail := .pool.rails -}}
    {{- if and (ne $place (get $places $rail)) (not (hasKey ($.spec.railSubnets | default dict) $rail)) -}}
      {{- $kept := include "rdma.ranges" (list $.where $.spec.subnet (get $places $rail)) -}}
      {{- include "rdma.warn" (list $.model (printf "%s: rail %s has its subnet from this release's history, and a new install would give it another. State it as railSubnets: {%q: %s}" $.where $rail $rail $kept)) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- toJson $places -}}
{{- end -}}

{{/* (list where subnet n): as JSON, the "ranges" of our IPAM for the nth subnets after those given. */}}
{{- define "rdma.ranges" -}}
{{- $where := first . -}}
{{- $given := index . 1 -}}
{{- $ranges := list -}}
{{- range ternary $given (list $given) (kindIs "slice" $given) -}}
  {{- $range := ternary (dict "subnet" .) . (kindIs "string" .) -}}
  {{- if and $range.nodes (last $) -}}
    {{- fail (printf "%s: a table of nodes is for one rail; give each rail its own under railSubnets" $where) -}}
  {{- end -}}
  {{- $prefix := include "rdma.prefixAfter" (list $where (include "rdma.prefix" (list $where $range.subnet)) (last $)) -}}
  {{- $ranges = append $ranges (set (omit $range "subnet") "subnet" (include "rdma.cidr" $prefix)) -}}
{{- end -}}
{{- toJson $ranges -}}
{{- end -}}

{{/*
(list network where subnet n), with network as for "rdma.addAddresses": as JSON, an IPAM config that
never gives two nodes one address.
*/}}
{{- define "rdma.ipam" -}}
{{- $network := first . -}}
{{- $where := index . 1 -}}
{{- $ranges := include "rdma.ranges" (rest .) | fromJsonArray -}}
{{- $ipv4 := false -}}
{{- $plain := and (eq (len $ranges) 1) (not $network.spec.routed) -}}
{{- range $ranges -}}
  {{- $ipv4 = or $ipv4 (contains "." .subnet) -}}
  {{- $plain = and $plain (eq (len .) 1) -}}
{{- end -}}
{{- /* An IPv6 subnet has no leases of another IPAM to run into. */ -}}
{{- if or (eq $network.model.ipamType "rdma-cni") (not $ipv4) -}}
  {{- $ipam := dict "type" "rdma-cni" "ranges" $ranges -}}
  {{- with $network.spec.routed -}}
    {{- $_ := set $ipam "routed" . -}}
  {{- end -}}
  {{- with $network.root.Values.ipam.nodeNetwork -}}
    {{- $_ := set $ipam "nodeNetwork" . -}}
  {{- else -}}
    {{- /* Such a pod takes an address for each PF, so the usual 64 would not serve 8 pods on 8 rails. */ -}}
    {{- if and (eq $network.pool.mode "shared") (not (or $network.pool.rails $network.spec.railSubnets $network.spec.routed)) -}}
      {{- range $ranges -}}
        {{- if and (regexMatch "[.].*/16$" .subnet) (not (pick . "nodePrefix" "nodes")) -}}
          {{- $_ := set . "nodePrefix" 25 -}}
        {{- end -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- include "rdma.checkOwnIpam" (list $network $where $ipam) -}}
  {{- toJson $ipam -}}
{{- else if not $plain -}}
  {{- fail (printf "%s: routed rails, two subnets, nodePrefix, gatewayIndex and nodes need ipam.type=rdma-cni. On a release that has given out addresses, drain its RDMA pods before you set that." $where) -}}
{{- else -}}
  {{- $subnet := (first $ranges).subnet -}}
  {{- include "rdma.claimSubnet" (list $network.model $where $subnet "") -}}
  {{- if and $network.multus (not $network.root.Values.ipam.nodeNetwork) -}}
    {{- include "rdma.whereabouts" (list $where $subnet) -}}
  {{- else -}}
    {{- $nodes := include "rdma.nodeNetwork" $network.root -}}
    {{- include "rdma.checkNodeNetwork" (list $where $subnet $nodes 2) -}}
    {{- dict "type" "host-local" "subnet" $subnet "nodeNetwork" $nodes | toJson -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* (list where subnet). It starts after the address that a router usually has. */}}
{{- define "rdma.whereabouts" -}}
{{- $prefix := include "rdma.prefix" . -}}
{{- $ipam := dict "type" "whereabouts" "range" (last .) -}}
{{- if le (len $prefix) 31 -}}
  {{- $start := print $prefix (repeat (sub 31 (len $prefix) | int) "0") "10" -}}
  {{- $_ := set $ipam "range_start" (include "rdma.cidr" $start | trimSuffix "/32") -}}
{{- end -}}
{{- toJson $ipam -}}
{{- end -}}

{{/* ipam.nodeNetwork, or the /22 that holds every node. The nodes are listed only once. */}}
{{- define "rdma.nodeNetwork" -}}
{{- $found := list (.Values.ipam.nodeNetwork | default .nodeNetwork) | compact -}}
{{- if not $found -}}
  {{- range (lookup "v1" "Node" "" "").items -}}
    {{- $own := list -}}
    {{- range .status.addresses -}}
      {{- if and (eq .type "InternalIP") (not (contains ":" .address)) -}}
        {{- $own = append $own (include "rdma.cidr" (include "rdma.prefix" (list "a node" (printf "%s/22" .address)))) -}}
      {{- end -}}
    {{- end -}}
    {{- $found = append $found (first $own) | compact | uniq -}}
  {{- end -}}
{{- end -}}
{{- if ne (len $found) 1 -}}
  {{- fail "ipam.nodeNetwork: set it to the IPv4 CIDR that holds every node's address. The chart can find it only on a live cluster whose nodes share one /22. A new release needs none with ipam.type=rdma-cni and clusterApi.enabled=true." -}}
{{- end -}}
{{- $_ := set . "nodeNetwork" (first $found) -}}
{{- first $found -}}
{{- end -}}
