{{/* Checks a network's keys by the tables of cni-keys.yaml, so that a mistake does not wait for a pod. */}}

{{/* (dict root model where pool config). Like "rdma.checkKeys", it tidies the config. */}}
{{- define "rdma.checkCniConfig" -}}
{{- $config := .config -}}
{{- include "rdma.checkKeys" (list .root .where $config (list "network" "link")) -}}
{{- $entries := dict -}}
{{- range $config.rails -}}
  {{- $name := include "rdma.railName" .rail -}}
  {{- $link := include "rdma.linkName" . -}}
  {{- if and $.pool.rails (not (has $name $.pool.rails)) -}}
    {{- fail (printf "%s: its network names rail %q, which is not among the pool's rails" $.where $name) -}}
  {{- else if hasKey $entries $link -}}
    {{- fail (printf "%s: its network names rail %q twice" $.where $link) -}}
  {{- end -}}
  {{- include "rdma.checkPlaneExists" (list $.model (printf "%s: its network" $.where) $link) -}}
  {{- $_ := set $entries $link (set . "rail" $name) -}}
{{- end -}}
{{- range $config.rails | default (list dict) -}}
  {{- $link := omit $config "rails" "ipam" -}}
  {{- range list (dig (toString .rail) dict $entries) . -}}
    {{- range $key, $value := . -}}
      {{- $_ := set $link $key $value -}}
    {{- end -}}
  {{- end -}}
  {{- include "rdma.checkLink" (list $.where $.pool.mode $link) -}}
{{- end -}}
{{- end -}}

{{/* (list where mode keys): how the keys of one link fit together, and fit the pool. */}}
{{- define "rdma.checkLink" -}}
{{- $mode := index . 1 -}}
{{- $link := last . -}}
{{- $problem := "" -}}
{{- if and (not (int $link.vlan)) (or (int $link.vlanQoS) (eq (lower (toString $link.vlanProto)) "802.1ad")) -}}
  {{- $problem = "vlanQoS and vlanProto 802.1ad need a vlan from 1 to 4094" -}}
{{- else if and (int $link.max_tx_rate) (lt (int $link.max_tx_rate) (int $link.min_tx_rate)) -}}
  {{- $problem = "max_tx_rate is below min_tx_rate" -}}
{{- else if and (eq $mode "shared") (int $link.vlan) -}}
  {{- $problem = "vlan applies to a VF, and a shared pool gives none; name a VLAN link of the host as master" -}}
{{- else if and (int $link.vlan) $link.trunk -}}
  {{- $problem = "vlan and trunk exclude each other" -}}
{{- else if and (ne $mode "sriov") (or $link.bridge $link.trunk $link.interface_type) -}}
  {{- $problem = printf "bridge, trunk and interface_type apply to a VF's representor, and a %s pool gives no VF" $mode -}}
{{- else if and $link.mac (eq (lower (toString $link.attach)) "ipvlan") -}}
  {{- $problem = "mac does not apply to ipvlan, whose links have their master's" -}}
{{- end -}}
{{- with $problem -}}
  {{- fail (printf "%s: %s" (first $) .) -}}
{{- end -}}
{{- end -}}

{{/* (list root where object tables). It respells keys as the tables do, and drops the empty ones. */}}
{{- define "rdma.checkKeys" -}}
{{- $root := first . -}}
{{- $where := index . 1 -}}
{{- $object := index . 2 -}}
{{- if not $root.cniKeys -}}
  {{- $_ := set $root "cniKeys" ($root.Files.Get "cni-keys.yaml" | fromYaml) -}}
{{- end -}}
{{- if not (kindIs "map" $object) -}}
  {{- fail (printf "%s: expected an object, found %s" $where (toJson $object)) -}}
{{- end -}}
{{- $rules := dict -}}
{{- $spelling := dict -}}
{{- range last . -}}
  {{- range $key, $rule := get $root.cniKeys . -}}
    {{- $_ := set $rules $key $rule -}}
    {{- $_ := set $spelling (lower $key) $key -}}
  {{- end -}}
{{- end -}}
{{- range $given, $value := $object -}}
  {{- $key := get $spelling (lower $given) -}}
  {{- $_ := unset $object $given -}}
  {{- if not $key -}}
    {{- fail (printf "%s: unknown key %q; %s" $where $given (include "rdma.likelyKey" (list $given (keys $rules)))) -}}
  {{- else if not (or (kindIs "invalid" $value) (and (kindIs "string" $value) (not $value))) -}}
    {{- include "rdma.checkValue" (list $root (printf "%s: %s" $where $key) $value (get $rules $key)) -}}
    {{- $_ := set $object $key $value -}}
  {{- end -}}
{{- end -}}
{{- range $key, $rule := $rules -}}
  {{- if and $rule.required (not (hasKey $object $key)) -}}
    {{- fail (printf "%s: %s is missing" $where $key) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* (list key keys): those with the same letters, else those that start alike, else all. */}}
{{- define "rdma.likelyKey" -}}
{{- $given := lower (first .) -}}
{{- $same := list -}}
{{- $alike := list -}}
{{- range sortAlpha (last .) -}}
  {{- if deepEqual (splitList "" (lower .) | sortAlpha) (splitList "" $given | sortAlpha) -}}
    {{- $same = append $same . -}}
  {{- else if hasPrefix (trunc 3 $given) (lower .) -}}
    {{- $alike = append $alike . -}}
  {{- end -}}
{{- end -}}
{{- with or $same $alike -}}
  did you mean {{ join " or " . }}?
{{- else -}}
  the keys here are {{ sortAlpha (last .) | join ", " }}
{{- end -}}
{{- end -}}

{{/* (list root where value rule) */}}
{{- define "rdma.checkValue" -}}
{{- $root := first . -}}
{{- $where := index . 1 -}}
{{- $value := index . 2 -}}
{{- $rule := last . -}}
{{- $text := ternary $value (toJson $value) (kindIs "string" $value) -}}
{{- $expected := "" -}}
{{- if and $rule.list (kindIs "slice" $value) (le (len $value) (int $rule.list)) -}}
  {{- range $index, $item := $value -}}
    {{- include "rdma.checkValue" (list $root (printf "%s[%d]" $where $index) $item (omit $rule "list")) -}}
  {{- end -}}
{{- else if and $rule.list (or (kindIs "slice" $value) (not $rule.orOne)) -}}
  {{- $expected = printf "a list of at most %d" (int $rule.list) -}}
{{- else if $rule.keys -}}
  {{- include "rdma.checkKeys" (list $root $where $value $rule.keys) -}}
{{- else if $rule.check -}}
  {{- $expected = include (print "rdma.expect" $rule.check) (list $root $where $value) -}}
{{- else if and $rule.max (or (not (regexMatch "^(0|[1-9][0-9]{0,9})$" (trim $text))) (gt (atoi (trim $text)) (int $rule.max))) -}}
  {{- $expected = printf "a whole number from 0 to %d" (int $rule.max) -}}
{{- else if and $rule.oneOf (not (has (lower $text) $rule.oneOf)) -}}
  {{- $expected = printf "one of %s" (join ", " $rule.oneOf) -}}
{{- else if and $rule.pattern (not (regexMatch (printf "^(?i)(%s)$" $rule.pattern) $text)) -}}
  {{- $expected = $rule.expected -}}
{{- else if and $rule.kind (not (kindIs $rule.kind $value)) -}}
  {{- $expected = get (dict "string" "text" "map" "an object" "slice" "a list") $rule.kind -}}
{{- end -}}
{{- with $expected -}}
  {{- fail (printf "%s: expected %s, found %s" $where . (toJson $value | trunc 200)) -}}
{{- end -}}
{{- end -}}

{{/* Each of these takes (list root where value), and says what was expected if the value is bad. */}}

{{- define "rdma.expectPkey" -}}
{{- $value := last . -}}
{{- $number := 0 -}}
{{- if and (kindIs "string" $value) (regexMatch "^(?i)(0x)?[0-9a-f]{1,8}$" (toString $value)) -}}
  {{- $number = int (print "0x" (trimPrefix "0x" (lower $value))) -}}
{{- else if regexMatch "^[0-9]+$" (toJson $value) -}}
  {{- $number = int $value -}}
{{- end -}}
{{- if or (gt $number 65535) (not (mod $number 32768)) -}}
  a partition key from "0x0001" to "0x7fff"
{{- end -}}
{{- end -}}

{{- define "rdma.expectTrunk" -}}
{{- include "rdma.checkKeys" (append . (list "trunk")) -}}
{{- $entry := last . -}}
{{- if or (not $entry) (ne (hasKey $entry "minID") (hasKey $entry "maxID")) (gt (int $entry.minID) (int $entry.maxID)) -}}
  an id, or a minID and a maxID that is not below it
{{- end -}}
{{- end -}}

{{- define "rdma.expectCidr" -}}
{{- if not (include "rdma.prefixOrNothing" (last .)) }}a CIDR such as 10.208.0.0/16 or fd00:1::/48{{ end -}}
{{- end -}}

{{- define "rdma.expectAddress" -}}
{{- if not (include "rdma.prefixOrNothing" (include "rdma.hostCidr" (last .))) }}an IP address{{ end -}}
{{- end -}}

{{- define "rdma.expectSysctl" -}}
{{- $fits := kindIs "map" (last .) -}}
{{- range $key, $value := ternary (last .) dict $fits -}}
  {{- $fits = and $fits (regexMatch "^net[./]ipv[46][./](conf|neigh)[./]IFNAME[./][a-z0-9_]+$" $key) (regexMatch "^(\"[0-9a-fA-F:-]+\"|-?[0-9]+)$" (toJson $value)) -}}
{{- end -}}
{{- if or (not $fits) (gt (len (last .)) 64) -}}
  up to 64 of the interface's own settings, such as {"net.ipv4.conf.IFNAME.arp_filter": 1}
{{- end -}}
{{- end -}}

{{/* Another plugin's keys are its own business. */}}
{{- define "rdma.expectIpam" -}}
{{- $ipam := last . -}}
{{- if not (kindIs "map" $ipam) -}}
  an object
{{- else if and $ipam (not (regexMatch "(^|,)type(,|$)" (keys $ipam | join "," | lower))) -}}
  a whole IPAM config, with a type. It is not merged with subnet; a gateway and routes go beside it
{{- else if eq (toString $ipam.type) "rdma-cni" -}}
  {{- include "rdma.checkKeys" (append . (list "ipam")) -}}
{{- end -}}
{{- end -}}

{{- define "rdma.expectNodes" -}}
{{- if and (kindIs "map" (last .)) (last .) -}}
  {{- range $name, $entry := last . -}}
    {{- include "rdma.checkKeys" (list (first $) (printf "%s: %s" (index $ 1) $name) $entry (list "node")) -}}
  {{- end -}}
{{- else -}}
  {NODE: {prefix, gateway}}
{{- end -}}
{{- end -}}
