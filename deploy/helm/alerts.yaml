groups:
  - name: rdma-device-plugin
    rules:
      - alert: RdmaDaemonDown
        expr: up{job="rdma-device-plugin"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The RDMA daemon on {{ $labels.node }} does not answer, so new RDMA pods cannot start there.
      - alert: RdmaRailDown
        expr: rdma_rail_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Rail {{ $labels.rail }} ({{ $labels.pf }}) on {{ $labels.node }} is down.
      - alert: RdmaRailDegraded
        expr: rdma_plane_up == 0 and on (instance, rail) rdma_rail_degraded == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Rail {{ $labels.rail }} on {{ $labels.node }} has lost plane {{ $labels.plane }} ({{ $labels.pf }}).
      - alert: RdmaPoolNotRegistered
        expr: >-
          rdma_pool_registered == 0
          and on (instance, resource) rdma_pool_devices > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The kubelet on {{ $labels.node }} is not watching {{ $labels.resource }}.
      - alert: RdmaPoolEmpty
        # A node with no RDMA port at all counts only if the pool is empty on every other node too.
        expr: >-
          rdma_pool_empty == 1 unless (
            (rdma_pool_empty unless on (instance) rdma_port_stat_total)
            and on (resource) rdma_pool_devices > 0
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.resource }} on {{ $labels.node }} has no devices: {{ $labels.cause }}."
      - alert: RdmaVfCountDiffers
        expr: rdma_rail_vfs_wanted != rdma_rail_vfs
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Rail {{ $labels.rail }} on {{ $labels.node }} does not have the {{ $value }} VFs of its numVfs. With resize set to whenIdle, it gets them when their last holder leaves.
      - alert: RdmaDevicesUnhealthy
        expr: rdma_pool_unhealthy_devices{reason!="resizing"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} of {{ $labels.resource }} on {{ $labels.node }} are withdrawn: {{ $labels.reason }}."
      - alert: RdmaConfigInvalid
        expr: rdma_config_valid == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The RDMA daemon on {{ $labels.node }} refused a config edit, and would not survive a restart.
      - alert: RdmaDoctorCheckFailing
        expr: rdma_doctor_check{status="fail"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Check {{ $labels.id }} fails for {{ $labels.subject }} on {{ $labels.node }}. "rdma-device-plugin doctor" gives the fix.
      - alert: RdmaGpuNotAligned
        expr: rdma_gpu_bindings{aligned="false"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} of {{ $labels.resource }} on {{ $labels.node }} are not known to be beside their GPU."
      - alert: RdmaSweepFailing
        expr: rdma_sweep_failing == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The sweep for orphaned attachments keeps failing on {{ $labels.node }}, so VFs or addresses stay taken. The daemon's log names them.
