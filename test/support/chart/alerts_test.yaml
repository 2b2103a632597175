# For "promtool test rules": node a has every fault, and node b is sound.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="rdma-device-plugin",instance="a"}', values: 0x20}
      - {series: 'up{job="rdma-device-plugin",instance="b"}', values: 1x20}
      - {series: 'up{job="other",instance="b"}', values: 0x20}
      - {series: 'rdma_rail_up{instance="a",rail="1"}', values: 0x20}
      - {series: 'rdma_rail_up{instance="b",rail="1"}', values: 1x20}
      - {series: 'rdma_pool_registered{instance="a",resource="r"}', values: 0x20}
      - {series: 'rdma_pool_devices{instance="a",resource="r",health="healthy"}', values: 4x20}
      # A pool with no devices is not offered, which is no fault.
      - {series: 'rdma_pool_registered{instance="b",resource="r"}', values: 0x20}
      - {series: 'rdma_pool_devices{instance="b",resource="r",health="healthy"}', values: 0x20}
      - {series: 'rdma_pool_unhealthy_devices{instance="a",resource="r"}', values: 2x20}
      - {series: 'rdma_pool_unhealthy_devices{instance="b",resource="r"}', values: 0x20}
      - {series: 'rdma_config_valid{instance="a"}', values: 0x20}
      - {series: 'rdma_config_valid{instance="b"}', values: 1x20}
      - {series: 'rdma_doctor_check{instance="a",status="fail"}', values: 1x20}
      - {series: 'rdma_doctor_check{instance="b",status="unknown"}', values: 1x20}
      - {series: 'rdma_gpu_bindings{instance="a",aligned="false"}', values: 1x20}
      - {series: 'rdma_gpu_bindings{instance="b",aligned="true"}', values: 8x20}
      - {series: 'rdma_sweep_failing{instance="a"}', values: 1x20}
      - {series: 'rdma_sweep_failing{instance="b"}', values: 0x20}
      - {series: 'rdma_pool_unhealthy_devices{instance="b",resource="r",reason="resizing"}', values: 3x20}
      - {series: 'rdma_pool_empty{instance="a",resource="e"}', values: 1x20}
      - {series: 'rdma_rail_vfs{instance="a",rail="1"}', values: 4x20}
      - {series: 'rdma_rail_vfs_wanted{instance="a",rail="1"}', values: 6x20}
      - {series: 'rdma_rail_vfs{instance="b",rail="1"}', values: 6x20}
      - {series: 'rdma_rail_vfs_wanted{instance="b",rail="1"}', values: 6x20}
      - {series: 'rdma_rail_vfs{instance="b",rail="2"}', values: 4x20}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{instance="a"}', value: 10}
  # An undo that keeps failing fires until it works. Devices that return a little late do not.
  - interval: 1m
    input_series:
      - {series: 'rdma_sweep_failing{node="stuck"}', values: 0 1x14 0x5}
      - {series: 'rdma_sweep_failing{node="late"}', values: 1x5 0 1x5 0 1x5 0}
    alert_rule_test:
      - {alertname: RdmaSweepFailing, eval_time: 9m, exp_alerts: []}
      - alertname: RdmaSweepFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: {node: stuck, severity: warning}
            exp_annotations:
              summary: The sweep for orphaned attachments keeps failing on stuck, so VFs or addresses stay taken. The daemon's log names them.
      - {alertname: RdmaSweepFailing, eval_time: 17m, exp_alerts: []}
  # A pool is empty on a node that has adapters, and on one that has none. A third node has its devices.
  - interval: 1m
    input_series:
      - {series: 'rdma_pool_empty{instance="a",node="a",resource="r",cause="vendor 8086 is not in vendors"}', values: 1x20}
      - {series: 'rdma_port_stat_total{instance="a"}', values: 0x20}
      - {series: 'rdma_pool_empty{instance="b",node="b",resource="r",cause="no RDMA device"}', values: 1x20}
      - {series: 'rdma_pool_devices{instance="c",resource="r",health="healthy"}', values: 4x20}
    alert_rule_test:
      - alertname: RdmaPoolEmpty
        eval_time: 12m
        exp_alerts:
          - exp_labels: {instance: a, node: a, resource: r, cause: vendor 8086 is not in vendors, severity: warning}
            exp_annotations:
              summary: "r on a has no devices: vendor 8086 is not in vendors."
  # Rail 1 has lost a plane, rail 2 has lost both and is down, and another node's rail 1 is sound.
  - interval: 1m
    input_series:
      - {series: 'rdma_rail_degraded{instance="a",node="a",rail="1"}', values: 1x5}
      - {series: 'rdma_plane_up{instance="a",node="a",rail="1",plane="0",pf="p0"}', values: 1x5}
      - {series: 'rdma_plane_up{instance="a",node="a",rail="1",plane="1",pf="p1"}', values: 0x5}
      - {series: 'rdma_rail_degraded{instance="a",node="a",rail="2"}', values: 0x5}
      - {series: 'rdma_plane_up{instance="a",node="a",rail="2",plane="0",pf="p2"}', values: 0x5}
      - {series: 'rdma_plane_up{instance="a",node="a",rail="2",plane="1",pf="p3"}', values: 0x5}
      - {series: 'rdma_rail_degraded{instance="b",node="b",rail="1"}', values: 0x5}
      - {series: 'rdma_plane_up{instance="b",node="b",rail="1",plane="1",pf="p1"}', values: 1x5}
    alert_rule_test:
      - alertname: RdmaRailDegraded
        eval_time: 3m
        exp_alerts:
          - exp_labels: {instance: a, node: a, rail: "1", plane: "1", pf: p1, severity: warning}
            exp_annotations:
              summary: Rail 1 on a has lost plane 1 (p1).
