# Rules on DCGM_* and vllm:* series carry over to a real rack. Thresholds suit a GB200 NVL72.
groups:
  - name: cooling-and-power
    rules:
      - alert: PumpFailed
        expr: racktwin_pump_up == 0
        labels: {severity: warning}
        annotations: {summary: "Pump {{ $labels.pump }} has failed; its CDU may have no spare left"}
      - alert: CoolantFlowLost
        expr: racktwin_coolant_flow_liters_per_minute < 20
        labels: {severity: critical}
        annotations: {summary: "CDU {{ $labels.cdu }} moves almost no coolant; busy GPUs trip within a minute"}
      - alert: CoolantReturnHot
        expr: racktwin_coolant_return_celsius > 65
        labels: {severity: critical}
        annotations: {summary: "Coolant returns to CDU {{ $labels.cdu }} above the rack's limit"}
      - alert: LeakDetected
        expr: racktwin_leak_detected == 1
        labels: {severity: critical}
        annotations: {summary: "Tray {{ $labels.tray }} leaks, and has been switched off"}
      - alert: PowerShelfFailed
        expr: racktwin_power_shelf_up == 0
        labels: {severity: warning}
        annotations: {summary: "Power shelf {{ $labels.shelf }} has failed"}
      - alert: RackDown
        expr: racktwin_rack_up == 0
        labels: {severity: critical}
        annotations: {summary: "Rack {{ $labels.rack }} has shut down"}

  - name: gpus-and-fabric
    rules:
      - alert: GpuXidError
        expr: DCGM_FI_DEV_XID_ERRORS > 0
        labels: {severity: critical}
        annotations: {summary: "GPU {{ $labels.gpu }} of {{ $labels.hostname }} reports XID {{ $value }}"}
      - alert: GpusHot
        expr: max by (instance, hostname) (DCGM_FI_DEV_GPU_TEMP) > 85
        labels: {severity: critical}
        annotations: {summary: "A GPU of {{ $labels.hostname }} is at {{ $value }} C, about to throttle"}
      - alert: NvlinksDown
        expr: sum by (instance) (racktwin_gpu_nvlinks_down and racktwin_gpu_up == 1) > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} NVLinks of working GPUs are down"}
      - alert: SwitchTrayFailed
        expr: racktwin_switch_tray_up == 0
        labels: {severity: critical}
        annotations: {summary: "Switch tray {{ $labels.switch_tray }} has failed"}

  - name: serving
    rules:
      - alert: WorkerDown
        expr: racktwin_worker_up == 0
        labels: {severity: critical}
        annotations: {summary: "Worker {{ $labels.engine }} is stopped or loading"}
      - alert: RequestsQueueing
        expr: sum by (instance) (vllm:num_requests_waiting) > sum by (instance) (vllm:num_requests_running)
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "More requests wait than run"}
      - alert: SlowFirstTokens
        expr: histogram_quantile(0.9, sum by (instance, le) (rate(vllm:time_to_first_token_seconds_bucket[2m]))) > 5
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "One request in ten waits over 5 s for its first token"}
      - alert: HostCannotKeepPace
        expr: racktwin_clock_lag_seconds > 0.1
        labels: {severity: warning}
        annotations: {summary: "The machine that runs racktwin is late, so its timings are not the rack's"}
