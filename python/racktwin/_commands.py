"""A function for each command. Written by python/generate.py: run scripts/update-interface."""

from ._ask import ask
from ._options import Count, Real, Reals, Text, Texts, TokenIds
from ._result import Result
from ._server import Server, serve

__all__ = [
    "plan",
    "estimate",
    "replay",
    "up",
    "train",
    "job",
    "run",
    "precision",
    "collective",
    "check",
    "site",
    "cost",
    "availability",
    "validate",
    "calibrate",
    "claims",
    "model",
    "system",
    "list",
]


def plan(
    model: Text | None = None,
    *,
    all_layouts: bool = False,
    max_pp: Count | None = None,
    brief: bool = False,
    precision: Text | None = None,
    kv_cache_dtype: Text | None = None,
    max_model_len: Count | None = None,
    isl: Count | None = None,
    osl: Count | None = None,
    prefix_tokens: Count | None = None,
    concurrency: Count | None = None,
    request_rate: Text | None = None,
    requests: Count | None = None,
    workload: Text | None = None,
    sessions: Count | None = None,
    turns: Count | None = None,
    turn_tokens: Count | None = None,
    turn_delay: Text | None = None,
    trace: Text | None = None,
    speedup: Real | None = None,
    from_: Text | None = None,
    until: Text | None = None,
    columns: Text | None = None,
    time_unit: Text | None = None,
    date_order: Text | None = None,
    block_size: Count | None = None,
    burstiness: Real | None = None,
    spread: bool = False,
    ttft: Text | None = None,
    tpot: Text | None = None,
    system: Texts | None = None,
    gpus: Count | None = None,
    racks: Count | None = None,
    per_domain: Count | None = None,
    power_cap: Text | None = None,
    fail: Texts | None = None,
    link_failure: Text | None = None,
    gpu_hour_price: Reals | None = None,
    billing_unit: Text | None = None,
    site_power: Text | None = None,
    engine: Text | None = None,
    max_batch_per_worker: Count | None = None,
    prefill_max_batch_per_worker: Count | None = None,
    decode_max_batch_per_worker: Count | None = None,
    max_step_tokens_per_rank: Count | None = None,
    prefill_max_step_tokens_per_rank: Count | None = None,
    decode_max_step_tokens_per_rank: Count | None = None,
    enable_chunked_prefill: bool = False,
    gpu_memory_utilization: Real | None = None,
    spec_tokens: Count | None = None,
    spec_accept_length: Real | None = None,
    redundant_experts: Count | None = None,
    expert_skew: Real | None = None,
    router: Text | None = None,
    cache_tiers: Text | None = None,
    offload_weights: Text | None = None,
    export: Text | None = None,
    force: bool = False,
    html: Text | None = None,
    seed: Count | None = None,
    threads: Count | None = None,
    config: Text | None = None,
) -> Result:
    """Find the best way to serve a model, and compare systems.

    As in: racktwin plan deepseek-r1 --precision fastest --isl 8192 --osl 1024 --ttft 2s --tpot 20ms

    Args:
        model: A catalog name, Hugging Face id, folder, config.json or TOML file. Required.
        all_layouts: Also try rarely measured layouts, and those that the engine is not known to run.
        max_pp: The deepest pipeline to try; 1 for none.
        brief: Leave out the commands that reproduce the frontier.
        precision: bf16, fp8, mxfp8, nvfp4, mxfp4, int4, fastest or a recipe file (default: the checkpoint's).
        kv_cache_dtype: bf16, fp8 or nvfp4 (default: bf16 with BF16 weights, else fp8).
        max_model_len: Replaces the model's context limit.
        isl: Prompt tokens, or a uniform range.
        osl: Output tokens, or a uniform range.
        prefix_tokens: Of the prompt, those that all requests share.
        concurrency: Clients, each with one request under way.
        request_rate: Poisson arrivals, such as 500/s; of sessions, with several turns.
        requests: Run as a benchmark client does (default: the steady state).
        workload: chat, reasoning, documents, agent or a TOML file.
        sessions: Conversations open at once; the same as --concurrency.
        turns: Requests in each session.
        turn_tokens: New prompt tokens in each later turn.
        turn_delay: The mean pause between turns.
        trace: Plan for these requests, in place of a load.
        speedup: Play the trace this many times faster.
        from_: Start this far into the trace, such as 10min.
        until: Stop this far into it.
        columns: Such as time=ts,input=prompt_len,output=gen_len.
        time_unit: Of numeric times: s, ms, us or ns.
        date_order: Of dates such as 01/02/2024: dmy or mdy.
        block_size: Tokens for each block id.
        burstiness: With --request-rate: 1 is Poisson, less is burstier.
        spread: Spread requests that share a clock tick over the tick.
        ttft: Time to first token: 2s bounds the mean, p99:2s a percentile.
        tpot: Time per output token, such as 20ms or p90:30ms.
        system: A name or a TOML file; repeat it to compare (default gb200-nvl72).
        gpus: The budget, in GPUs.
        racks: The budget, in racks.
        per_domain: Rewire the system into NVLink domains of this many GPUs.
        power_cap: For each GPU, such as 1000W.
        fail: gpu:17, tray:3, leak:3, switch-tray:2 or link:17.4; where there is a clock also pump:0, cdu:0,
            shelf:1, a time (tray:3@120s) and a repair time (tray:3@120s+10min); repeatable.
        link_failure: degrade (default) or stop.
        gpu_hour_price: Rental price; repeatable (default: the system's).
        billing_unit: gpu, node (default) or rack.
        site_power: Find the power cap and rack count that make the most of this IT power.
        engine: trtllm (default), sglang or vllm, perhaps with @VERSION, or a TOML file.
        max_batch_per_worker: Most running requests, over all of a worker's ranks.
        prefill_max_batch_per_worker: The same, for the prefill pool.
        decode_max_batch_per_worker: The same, for the decode pool.
        max_step_tokens_per_rank: Most tokens in a step, for each attention-DP rank.
        prefill_max_step_tokens_per_rank: The same, for the prefill pool.
        decode_max_step_tokens_per_rank: The same, for the decode pool.
        enable_chunked_prefill: Keep chunking on where a step budget is given.
        gpu_memory_utilization: The engine's own memory fraction.
        spec_tokens: Draft tokens in each step (default 0).
        spec_accept_length: Tokens gained in each step, 1 to --spec-tokens + 1.
        redundant_experts: Extra expert slots, for replicas that level the skew.
        expert_skew: Coefficient of variation of the experts' popularity.
        router: least-loaded (default), round-robin or cache-aware.
        cache_tiers: Of the prefix cache: hbm (default), peer, grace; or none.
        offload_weights: Keep this much of each GPU's weights in CPU memory.
        export: Write the scripts that launch the best plan into this folder.
        force: Replace files that are there.
        html: Also write a report with charts, as one file.
        seed: Seed of all random draws (default 0).
        threads: Threads to use (default: all cores); results do not depend on it.
        config: A TOML file that holds any of these flags.
    """
    return ask("plan", locals(), ["system", "fail", "gpu_hour_price"])


def estimate(
    model: Text | None = None,
    *,
    table: Text | None = None,
    precision: Text | None = None,
    kv_cache_dtype: Text | None = None,
    max_model_len: Count | None = None,
    workers: Text | None = None,
    prefill: Text | None = None,
    decode: Text | None = None,
    replicas: Count | None = None,
    launch: Texts | None = None,
    isl: Count | None = None,
    osl: Count | None = None,
    prefix_tokens: Count | None = None,
    concurrency: Count | None = None,
    request_rate: Text | None = None,
    requests: Count | None = None,
    workload: Text | None = None,
    sessions: Count | None = None,
    turns: Count | None = None,
    turn_tokens: Count | None = None,
    turn_delay: Text | None = None,
    ttft: Text | None = None,
    tpot: Text | None = None,
    system: Text | None = None,
    gpus: Count | None = None,
    racks: Count | None = None,
    per_domain: Count | None = None,
    power_cap: Text | None = None,
    fail: Texts | None = None,
    link_failure: Text | None = None,
    gpu_hour_price: Reals | None = None,
    billing_unit: Text | None = None,
    failure_rates: Text | None = None,
    engine: Text | None = None,
    max_batch_per_worker: Count | None = None,
    prefill_max_batch_per_worker: Count | None = None,
    decode_max_batch_per_worker: Count | None = None,
    max_step_tokens_per_rank: Count | None = None,
    prefill_max_step_tokens_per_rank: Count | None = None,
    decode_max_step_tokens_per_rank: Count | None = None,
    enable_chunked_prefill: bool = False,
    gpu_memory_utilization: Real | None = None,
    spec_tokens: Count | None = None,
    spec_accept_length: Real | None = None,
    redundant_experts: Count | None = None,
    expert_skew: Real | None = None,
    router: Text | None = None,
    cache_tiers: Text | None = None,
    offload_weights: Text | None = None,
    export: Text | None = None,
    force: bool = False,
    html: Text | None = None,
    seed: Count | None = None,
    threads: Count | None = None,
    config: Text | None = None,
) -> Result:
    """Predict one deployment under one load.

    As in: racktwin estimate llama-3.1-70b --workers tp4 --isl 1024 --osl 1024 --concurrency 64

    Args:
        model: A catalog name, Hugging Face id, folder, config.json or TOML file.
        table: Answer every row of a CSV table; --system and --engine fill empty cells.
        precision: bf16, fp8, mxfp8, nvfp4, mxfp4, int4, fastest or a recipe file (default: the checkpoint's).
        kv_cache_dtype: bf16, fp8 or nvfp4 (default: bf16 with BF16 weights, else fp8).
        max_model_len: Replaces the model's context limit.
        workers: One pool for prefill and decode, such as 9xtp8.
        prefill: A prefill pool, such as 10xdep4.
        decode: Its decode pool, such as dep32.
        replicas: Copies of those pools, which share the load.
        launch: In their place: an engine's command, YAML or script, or an exported folder; repeatable.
        isl: Prompt tokens, or a uniform range.
        osl: Output tokens, or a uniform range.
        prefix_tokens: Of the prompt, those that all requests share.
        concurrency: Clients, each with one request under way.
        request_rate: Poisson arrivals, such as 500/s; of sessions, with several turns.
        requests: Run as a benchmark client does (default: the steady state).
        workload: chat, reasoning, documents, agent or a TOML file.
        sessions: Conversations open at once; the same as --concurrency.
        turns: Requests in each session.
        turn_tokens: New prompt tokens in each later turn.
        turn_delay: The mean pause between turns.
        ttft: Time to first token: 2s bounds the mean, p99:2s a percentile.
        tpot: Time per output token, such as 20ms or p90:30ms.
        system: A name from `racktwin list` or a TOML file (default gb200-nvl72).
        gpus: The budget, in GPUs.
        racks: The budget, in racks.
        per_domain: Rewire the system into NVLink domains of this many GPUs.
        power_cap: For each GPU, such as 1000W.
        fail: gpu:17, tray:3, leak:3, switch-tray:2 or link:17.4; where there is a clock also pump:0, cdu:0,
            shelf:1, a time (tray:3@120s) and a repair time (tray:3@120s+10min); repeatable.
        link_failure: degrade (default) or stop.
        gpu_hour_price: Rental price; repeatable (default: the system's).
        billing_unit: gpu, node (default) or rack.
        failure_rates: Your own failure rates, repair times and retries, in TOML.
        engine: trtllm (default), sglang or vllm, perhaps with @VERSION, or a TOML file.
        max_batch_per_worker: Most running requests, over all of a worker's ranks.
        prefill_max_batch_per_worker: The same, for the prefill pool.
        decode_max_batch_per_worker: The same, for the decode pool.
        max_step_tokens_per_rank: Most tokens in a step, for each attention-DP rank.
        prefill_max_step_tokens_per_rank: The same, for the prefill pool.
        decode_max_step_tokens_per_rank: The same, for the decode pool.
        enable_chunked_prefill: Keep chunking on where a step budget is given.
        gpu_memory_utilization: The engine's own memory fraction.
        spec_tokens: Draft tokens in each step (default 0).
        spec_accept_length: Tokens gained in each step, 1 to --spec-tokens + 1.
        redundant_experts: Extra expert slots, for replicas that level the skew.
        expert_skew: Coefficient of variation of the experts' popularity.
        router: least-loaded (default), round-robin or cache-aware.
        cache_tiers: Of the prefix cache: hbm (default), peer, grace; or none.
        offload_weights: Keep this much of each GPU's weights in CPU memory.
        export: Write the scripts that launch this deployment into this folder.
        force: Replace files that are there.
        html: Also write a report with charts, as one file.
        seed: Seed of all random draws (default 0).
        threads: Threads to use (default: all cores); results do not depend on it.
        config: A TOML file that holds any of these flags.
    """
    return ask("estimate", locals(), ["launch", "fail", "gpu_hour_price"])


def replay(
    model: Text | None = None,
    trace: Text | None = None,
    *,
    precision: Text | None = None,
    kv_cache_dtype: Text | None = None,
    max_model_len: Count | None = None,
    workers: Text | None = None,
    prefill: Text | None = None,
    decode: Text | None = None,
    replicas: Count | None = None,
    speedup: Real | None = None,
    from_: Text | None = None,
    until: Text | None = None,
    columns: Text | None = None,
    time_unit: Text | None = None,
    date_order: Text | None = None,
    block_size: Count | None = None,
    burstiness: Real | None = None,
    spread: bool = False,
    request_rate: Text | None = None,
    requests_csv: Text | None = None,
    timeline: Text | None = None,
    ttft: Text | None = None,
    tpot: Text | None = None,
    system: Text | None = None,
    gpus: Count | None = None,
    racks: Count | None = None,
    per_domain: Count | None = None,
    power_cap: Text | None = None,
    fail: Texts | None = None,
    link_failure: Text | None = None,
    gpu_hour_price: Reals | None = None,
    billing_unit: Text | None = None,
    failure_rates: Text | None = None,
    engine: Text | None = None,
    max_batch_per_worker: Count | None = None,
    prefill_max_batch_per_worker: Count | None = None,
    decode_max_batch_per_worker: Count | None = None,
    max_step_tokens_per_rank: Count | None = None,
    prefill_max_step_tokens_per_rank: Count | None = None,
    decode_max_step_tokens_per_rank: Count | None = None,
    enable_chunked_prefill: bool = False,
    gpu_memory_utilization: Real | None = None,
    spec_tokens: Count | None = None,
    spec_accept_length: Real | None = None,
    redundant_experts: Count | None = None,
    expert_skew: Real | None = None,
    router: Text | None = None,
    cache_tiers: Text | None = None,
    offload_weights: Text | None = None,
    html: Text | None = None,
    seed: Count | None = None,
    threads: Count | None = None,
    config: Text | None = None,
) -> Result:
    """Run a trace of real requests against a deployment.

    As in: racktwin replay llama-3.1-70b examples/trace.csv --workers 2xtp2

    Args:
        model: A catalog name, Hugging Face id, folder, config.json or TOML file. Required.
        trace: CSV, TSV or JSON Lines, plain or gzipped; - for standard input. Required.
        precision: bf16, fp8, mxfp8, nvfp4, mxfp4, int4, fastest or a recipe file (default: the checkpoint's).
        kv_cache_dtype: bf16, fp8 or nvfp4 (default: bf16 with BF16 weights, else fp8).
        max_model_len: Replaces the model's context limit.
        workers: One pool for prefill and decode, such as 9xtp8.
        prefill: A prefill pool, such as 10xdep4.
        decode: Its decode pool, such as dep32.
        replicas: Copies of those pools, which share the load.
        speedup: Play the trace this many times faster.
        from_: Start this far into the trace, such as 10min.
        until: Stop this far into it.
        columns: Such as time=ts,input=prompt_len,output=gen_len.
        time_unit: Of numeric times: s, ms, us or ns.
        date_order: Of dates such as 01/02/2024: dmy or mdy.
        block_size: Tokens for each block id.
        burstiness: With --request-rate: 1 is Poisson, less is burstier.
        spread: Spread requests that share a clock tick over the tick.
        request_rate: Draw arrival times at this rate, for a file that has none.
        requests_csv: Write a row for each request.
        timeline: Write each worker's steps, for ui.perfetto.dev.
        ttft: Time to first token: 2s bounds the mean, p99:2s a percentile.
        tpot: Time per output token, such as 20ms or p90:30ms.
        system: A name from `racktwin list` or a TOML file (default gb200-nvl72).
        gpus: The budget, in GPUs.
        racks: The budget, in racks.
        per_domain: Rewire the system into NVLink domains of this many GPUs.
        power_cap: For each GPU, such as 1000W.
        fail: gpu:17, tray:3, leak:3, switch-tray:2 or link:17.4; where there is a clock also pump:0, cdu:0,
            shelf:1, a time (tray:3@120s) and a repair time (tray:3@120s+10min); repeatable.
        link_failure: degrade (default) or stop.
        gpu_hour_price: Rental price; repeatable (default: the system's).
        billing_unit: gpu, node (default) or rack.
        failure_rates: Your own failure rates, repair times and retries, in TOML.
        engine: trtllm (default), sglang or vllm, perhaps with @VERSION, or a TOML file.
        max_batch_per_worker: Most running requests, over all of a worker's ranks.
        prefill_max_batch_per_worker: The same, for the prefill pool.
        decode_max_batch_per_worker: The same, for the decode pool.
        max_step_tokens_per_rank: Most tokens in a step, for each attention-DP rank.
        prefill_max_step_tokens_per_rank: The same, for the prefill pool.
        decode_max_step_tokens_per_rank: The same, for the decode pool.
        enable_chunked_prefill: Keep chunking on where a step budget is given.
        gpu_memory_utilization: The engine's own memory fraction.
        spec_tokens: Draft tokens in each step (default 0).
        spec_accept_length: Tokens gained in each step, 1 to --spec-tokens + 1.
        redundant_experts: Extra expert slots, for replicas that level the skew.
        expert_skew: Coefficient of variation of the experts' popularity.
        router: least-loaded (default), round-robin or cache-aware.
        cache_tiers: Of the prefix cache: hbm (default), peer, grace; or none.
        offload_weights: Keep this much of each GPU's weights in CPU memory.
        html: Also write a report with charts, as one file.
        seed: Seed of all random draws (default 0).
        threads: Threads to use (default: all cores); results do not depend on it.
        config: A TOML file that holds any of these flags.
    """
    return ask("replay", locals(), ["fail", "gpu_hour_price"])


def up(
    model: Text | None = None,
    *,
    precision: Text | None = None,
    kv_cache_dtype: Text | None = None,
    max_model_len: Count | None = None,
    served_model_name: Texts | None = None,
    tokenizer: Text | None = None,
    workers: Text | None = None,
    prefill: Text | None = None,
    decode: Text | None = None,
    replicas: Count | None = None,
    speedup: Real | None = None,
    clients: Count | None = None,
    isl: Count | None = None,
    osl: Count | None = None,
    concurrency: Count | None = None,
    request_rate: Text | None = None,
    ttft: Text | None = None,
    tpot: Text | None = None,
    system: Text | None = None,
    gpus: Count | None = None,
    racks: Count | None = None,
    per_domain: Count | None = None,
    power_cap: Text | None = None,
    fail: Texts | None = None,
    link_failure: Text | None = None,
    gpu_hour_price: Reals | None = None,
    billing_unit: Text | None = None,
    failure_rates: Text | None = None,
    engine: Text | None = None,
    max_batch_per_worker: Count | None = None,
    prefill_max_batch_per_worker: Count | None = None,
    decode_max_batch_per_worker: Count | None = None,
    max_step_tokens_per_rank: Count | None = None,
    prefill_max_step_tokens_per_rank: Count | None = None,
    decode_max_step_tokens_per_rank: Count | None = None,
    enable_chunked_prefill: bool = False,
    gpu_memory_utilization: Real | None = None,
    spec_tokens: Count | None = None,
    spec_accept_length: Real | None = None,
    redundant_experts: Count | None = None,
    expert_skew: Real | None = None,
    router: Text | None = None,
    cache_tiers: Text | None = None,
    offload_weights: Text | None = None,
    host: Text | None = None,
    port: Count | None = None,
    api_key: Text | None = None,
    allowed_host: Texts | None = None,
    max_connections: Count | None = None,
    client_timeout: Text | None = None,
    plan_timeout: Text | None = None,
    drain_timeout: Text | None = None,
    seed: Count | None = None,
    threads: Count | None = None,
    config: Text | None = None,
) -> Server:
    """Run a virtual rack behind OpenAI's API, Prometheus metrics and Redfish.

    As in: racktwin up deepseek-r1 --precision fastest --clients 2000

    Args:
        model: A catalog name, Hugging Face id, folder, config.json or TOML file. Required.
        precision: bf16, fp8, mxfp8, nvfp4, mxfp4, int4, fastest or a recipe file (default: the checkpoint's).
        kv_cache_dtype: bf16, fp8 or nvfp4 (default: bf16 with BF16 weights, else fp8).
        max_model_len: Replaces the model's context limit.
        served_model_name: What clients call the model (default: MODEL); repeatable.
        tokenizer: A tokenizer.json or its folder, to count prompts exactly.
        workers: One pool for prefill and decode, such as 9xtp8.
        prefill: A prefill pool, such as 10xdep4.
        decode: Its decode pool, such as dep32.
        replicas: Copies of those pools, which share the load.
        speedup: Run the rack's clock this many times faster than the wall's.
        clients: Built-in clients that keep the rack busy (default 0).
        isl: Prompt tokens of those clients, and of the plan (default 1024).
        osl: The same for answers (default 256); if given, all answers end here unless ignore_eos.
        concurrency: Plan the cheapest deployment for this many clients.
        request_rate: Or for this rate, such as 500/s.
        ttft: Time to first token: 2s bounds the mean, p99:2s a percentile.
        tpot: Time per output token, such as 20ms or p90:30ms.
        system: A name from `racktwin list` or a TOML file (default gb200-nvl72).
        gpus: The budget, in GPUs.
        racks: The budget, in racks.
        per_domain: Rewire the system into NVLink domains of this many GPUs.
        power_cap: For each GPU, such as 1000W.
        fail: gpu:17, tray:3, leak:3, switch-tray:2 or link:17.4; where there is a clock also pump:0, cdu:0,
            shelf:1, a time (tray:3@120s) and a repair time (tray:3@120s+10min); repeatable.
        link_failure: degrade (default) or stop.
        gpu_hour_price: Rental price; repeatable (default: the system's).
        billing_unit: gpu, node (default) or rack.
        failure_rates: Your own failure rates, repair times and retries, in TOML.
        engine: trtllm (default), sglang or vllm, perhaps with @VERSION, or a TOML file.
        max_batch_per_worker: Most running requests, over all of a worker's ranks.
        prefill_max_batch_per_worker: The same, for the prefill pool.
        decode_max_batch_per_worker: The same, for the decode pool.
        max_step_tokens_per_rank: Most tokens in a step, for each attention-DP rank.
        prefill_max_step_tokens_per_rank: The same, for the prefill pool.
        decode_max_step_tokens_per_rank: The same, for the decode pool.
        enable_chunked_prefill: Keep chunking on where a step budget is given.
        gpu_memory_utilization: The engine's own memory fraction.
        spec_tokens: Draft tokens in each step (default 0).
        spec_accept_length: Tokens gained in each step, 1 to --spec-tokens + 1.
        redundant_experts: Extra expert slots, for replicas that level the skew.
        expert_skew: Coefficient of variation of the experts' popularity.
        router: least-loaded (default), round-robin or cache-aware.
        cache_tiers: Of the prefix cache: hbm (default), peer, grace; or none.
        offload_weights: Keep this much of each GPU's weights in CPU memory.
        host: To listen on (default 127.0.0.1); beyond loopback it needs a key.
        port: Default 8000; 0 for any free one.
        api_key: What clients must show; RACKTWIN_API_KEY sets it unseen.
        allowed_host: A name that clients reach it by, beside localhost; repeatable.
        max_connections: Default 10000.
        client_timeout: For a request to arrive, or a stalled reader to read on (default 30s).
        plan_timeout: For one search from the planner page (default 30s).
        drain_timeout: For answers under way, after SIGTERM or Ctrl-C (default 30s).
        seed: Seed of all random draws (default 0).
        threads: Threads to use (default: all cores); results do not depend on it.
        config: A TOML file that holds any of these flags.
    """
    return serve("up", locals(), ["served_model_name", "fail", "gpu_hour_price", "allowed_host"])


def train(
    model: Text | None = None,
    *,
    table: Text | None = None,
    timeline: Text | None = None,
    scaling: bool = False,
    global_batch: Count | None = None,
    seq_len: Count | None = None,
    precision: Text | None = None,
    layout: Text | None = None,
    micro_batch: Count | None = None,
    mtp: bool = False,
    lora_rank: Count | None = None,
    software: Text | None = None,
    max_model_len: Count | None = None,
    system: Texts | None = None,
    gpus: Count | None = None,
    racks: Count | None = None,
    per_domain: Count | None = None,
    power_cap: Text | None = None,
    gpu_hour_price: Reals | None = None,
    billing_unit: Text | None = None,
    tokens: Real | None = None,
    storage_bandwidth: Text | None = None,
    checkpoint_time: Text | None = None,
    checkpoint_interval: Text | None = None,
    restart_time: Text | None = None,
    spare_trays: Count | None = None,
    failure_rates: Text | None = None,
    export: Text | None = None,
    force: bool = False,
    html: Text | None = None,
    seed: Count | None = None,
    threads: Count | None = None,
    config: Text | None = None,
) -> Result:
    """Predict a training run, or search for its layout.

    As in: racktwin train deepseek-v3 --racks 32 --global-batch 16384 --seq-len 4096 --precision mxfp8
        --tokens 15e12

    Args:
        model: A catalog name, Hugging Face id, folder, config.json or TOML file.
        table: Answer every row of a CSV table, in place of one question.
        timeline: Write one step as a trace for Perfetto.
        scaling: Also search on 8, 16, 32 ... GPUs, up to the budget.
        global_batch: Sequences in each step.
        seq_len: Tokens in each sequence.
        precision: bf16 (default), fp8, mxfp8, nvfp4 or fastest.
        layout: Such as tp=4,pp=8,vp=4; also cp, dp, ep, etp, fsdp, recompute, offload (default: search).
        micro_batch: Sequences in each pass (default: the fastest).
        mtp: Also train a multi-token-prediction layer.
        lora_rank: Fine-tune adapters of this rank, with the weights frozen.
        software: A NeMo release, such as 25.11 (default: the newest fitted).
        max_model_len: Replaces the model's context limit.
        system: A name from `racktwin list` or a TOML file; repeat to compare.
        gpus: The budget, in GPUs.
        racks: The budget, in racks.
        per_domain: Rewire the system into NVLink domains of this many GPUs.
        power_cap: For each GPU, such as 1000W.
        gpu_hour_price: Rental price; repeatable (default: the system's).
        billing_unit: gpu, node (default) or rack.
        tokens: Tokens to train on, such as 15e12 or 15T.
        storage_bandwidth: In all, such as 1TB/s (default: 250MB/s for each GPU).
        checkpoint_time: The pause for a checkpoint (default: its whole write).
        checkpoint_interval: Default: Young and Daly's optimum.
        restart_time: From a stop until work resumes (default: 10min and the load).
        spare_trays: Default: as many as make the bill least.
        failure_rates: A TOML file of failure rates (default: Llama 3's).
        export: Write the scripts that launch the layout, under Megatron-LM, into this folder.
        force: Replace files that are there.
        html: Also write a report with charts, as one file.
        seed: Seed of all random draws (default 0).
        threads: Threads to use (default: all cores); results do not depend on it.
        config: A TOML file that holds any of these flags.
    """
    return ask("train", locals(), ["system", "gpu_hour_price"])


def job(
    file: Text | None = None,
    *,
    batch: Count | None = None,
    system: Texts | None = None,
    gpus: Count | None = None,
    racks: Count | None = None,
    gpu_hour_price: Reals | None = None,
    billing_unit: Text | None = None,
    seed: Count | None = None,
    threads: Count | None = None,
    config: Text | None = None,
) -> Result:
    """Predict a workload of your own, from a list of its ops.

    As in: racktwin job examples/jobs/dlrm.toml --system gb200-nvl72 --system hgx-b200

    Args:
        file: A job in TOML; examples/jobs has some. Required.
        batch: Items in each step (default: the file's).
        system: A name or a TOML file; repeat to compare (default: the job's, or gb200-nvl72).
        gpus: The budget, in GPUs.
        racks: The budget, in racks.
        gpu_hour_price: Rental price; repeatable (default: the system's).
        billing_unit: gpu, node (default) or rack.
        seed: Seed of all random draws (default 0).
        threads: Threads to use (default: all cores); results do not depend on it.
        config: A TOML file that holds any of these flags.
    """
    return ask("job", locals(), ["system", "gpu_hour_price"])


def run(
    checkpoint: Text | None = None,
    *,
    precision: Text | None = None,
    kv_cache_dtype: Text | None = None,
    max_model_len: Count | None = None,
    prompt: Texts | None = None,
    prompt_ids: TokenIds | None = None,
    max_tokens: Count | None = None,
    ignore_eos: bool = False,
    chunk_tokens: Count | None = None,
    logits: bool = False,
    workers: Text | None = None,
    redundant_experts: Count | None = None,
    algorithm: Text | None = None,
    system: Text | None = None,
    engine: Text | None = None,
    seed: Count | None = None,
    threads: Count | None = None,
    config: Text | None = None,
) -> Result:
    """Compute a real checkpoint on virtual GPUs.

    As in: racktwin run HuggingFaceTB/SmolLM2-135M-Instruct --workers tp=3,cp=4,pp=6 --prompt "A GPU is"

    Args:
        checkpoint: A folder with config.json and safetensors, or a Hugging Face id. Required.
        precision: fp32 (default), bf16, fp8, mxfp8, nvfp4, mxfp4, int4, fastest or a recipe file.
        kv_cache_dtype: bf16, fp8 or nvfp4 (default: bf16 with BF16 weights, else fp8).
        max_model_len: Replaces the model's context limit.
        prompt: Text to continue, with no chat template; repeat it for a batch.
        prompt_ids: A prompt as token ids, which needs no tokenizer.
        max_tokens: Tokens to generate, greedily (default 32).
        ignore_eos: Go on past an end-of-sequence token.
        chunk_tokens: Of one prompt in one step (default 512).
        logits: With --json, add the logits that chose each token.
        workers: tp8, tep8, dep32 or tp=3,cp=4,pp=6 (default tp1).
        redundant_experts: Spare slots for replicas of experts.
        algorithm: Of the emulated collectives: ring (default), in-switch or direct.
        system: A name from `racktwin list` or a TOML file (default gb200-nvl72).
        engine: For the predicted times: trtllm (default), sglang or vllm.
        seed: Seed of all random draws (default 0).
        threads: Threads to use (default: all cores); results do not depend on it.
        config: A TOML file that holds any of these flags.
    """
    return ask("run", locals(), ["prompt", "prompt_ids"])


def precision(
    checkpoint: Text | None = None,
    *,
    precision: Text | None = None,
    kv_cache_dtype: Text | None = None,
    max_model_len: Count | None = None,
    text: Text | None = None,
    max_tokens: Count | None = None,
    window_tokens: Count | None = None,
    sensitivity_tokens: Count | None = None,
    max_kl: Real | None = None,
    recipe_out: Text | None = None,
    html: Text | None = None,
    seed: Count | None = None,
    threads: Count | None = None,
    config: Text | None = None,
) -> Result:
    """Measure what FP8 and FP4 do to a checkpoint, and find a mixed recipe.

    As in: racktwin precision HuggingFaceTB/SmolLM2-135M-Instruct --text notes.txt --recipe-out recipe.toml

    Args:
        checkpoint: A folder with config.json and safetensors, or a Hugging Face id. Required.
        precision: Score only this format or recipe file, and seek no recipe.
        kv_cache_dtype: bf16, fp8 or nvfp4 (default: bf16 with BF16 weights, else fp8).
        max_model_len: Replaces the model's context limit.
        text: Text like the one you will serve. Required.
        max_tokens: Tokens of it to score (default 512).
        window_tokens: Tokens read as one sequence (default 512).
        sensitivity_tokens: Tokens that each block is tried on (default 128).
        max_kl: The mean KL divergence from FP32 that it may have (default 0.05).
        recipe_out: Write it, for --precision.
        html: Also write a report with charts, as one file.
        seed: Seed of all random draws (default 0).
        threads: Threads to use (default: all cores); results do not depend on it.
        config: A TOML file that holds any of these flags.
    """
    return ask("precision", locals())


def collective(
    op: Text | None = None,
    *,
    bytes: Count | None = None,
    algorithm: Text | None = None,
    engine_kernels: bool = False,
    table: Text | None = None,
    flows: Text | None = None,
    system: Text | None = None,
    gpus: Count | None = None,
    racks: Count | None = None,
    per_domain: Count | None = None,
    fail: Texts | None = None,
    link_failure: Text | None = None,
    html: Text | None = None,
    seed: Count | None = None,
    threads: Count | None = None,
    config: Text | None = None,
) -> Result:
    """Time a collective, as nccl-tests would.

    As in: racktwin collective all_reduce --gpus 72 --bytes 8M:8G

    Args:
        op: all_reduce, all_gather, reduce_scatter, alltoall, broadcast or sendrecv.
        bytes: One rank's whole buffer, or a range that doubles: 4096, 8M:1G, 250MB (default 1M:16G).
        algorithm: ring, tree, in_switch, hierarchical or direct (default: the fastest).
        engine_kernels: A serving engine's fused kernels in a CUDA graph, where they beat NCCL's.
        table: Answer each row: op, gpus, bytes, and perhaps system and gpus_per_domain.
        flows: Simulate these transfers together: from, to, bytes, and perhaps start_us.
        system: A name from `racktwin list` or a TOML file (default gb200-nvl72).
        gpus: The budget, in GPUs.
        racks: The budget, in racks.
        per_domain: The job's GPUs in each NVLink domain (default: as many as fit).
        fail: gpu:17, tray:3, switch-tray:2 or link:17.4.
        link_failure: After a lost link or switch tray: degrade (default) or stop.
        html: Also write a report with charts, as one file.
        seed: Seed of all random draws (default 0).
        threads: Threads to use (default: all cores); results do not depend on it.
        config: A TOML file that holds any of these flags.
    """
    return ask("collective", locals(), ["fail"])


def check(
    log: Texts | None = None,
    *,
    baseline: Text | None = None,
    tolerance: Real | None = None,
    system: Text | None = None,
    op: Text | None = None,
    gpus: Count | None = None,
    per_domain: Count | None = None,
    seed: Count | None = None,
    threads: Count | None = None,
    config: Text | None = None,
) -> Result:
    """Judge a real rack by its nccl-tests log.

    As in: racktwin check all_reduce.log --baseline last_month.log

    Args:
        log: Output of nccl-tests or of `nvidia-smi nvlink -s`; - for standard input. Required.
        baseline: A healthy run of the same test, to compare with in place of the model.
        tolerance: The loss of speed that passes (default 15%; 30% across domains; 4% between logs).
        system: A name from `racktwin list` or a TOML file.
        op: The operation, such as all_reduce.
        gpus: The number of ranks.
        per_domain: The ranks in each NVLink domain.
        seed: Seed of all random draws (default 0).
        threads: Threads to use (default: all cores); results do not depend on it.
        config: A TOML file that holds any of these flags.
    """
    return ask("check", locals(), ["log"])


def site(
    file: Text | None = None,
    *,
    init: bool = False,
    sources: bool = False,
    units: Text | None = None,
    fail: Texts | None = None,
    system: Text | None = None,
    racks: Count | None = None,
    load: Real | None = None,
    power_cap: Text | None = None,
    it_power: Text | None = None,
    utility_power: Text | None = None,
    rack_supply_temp: Text | None = None,
    facility_supply_temp: Text | None = None,
    html: Text | None = None,
    seed: Count | None = None,
    threads: Count | None = None,
    config: Text | None = None,
) -> Result:
    """Check that a hall can feed, cool and carry the racks.

    As in: racktwin site examples/sites/retrofit.toml

    Args:
        file: The site, in TOML; without one, what a rack needs.
        init: Write a commented FILE to fill in, or print one.
        sources: List the rack's figures with their sources.
        units: metric (default) or us.
        fail: pump:0, cdu:0, shelf:1, leak:3 or tray:3; repeatable.
        system: A name from `racktwin list` or a TOML file (default gb200-nvl72).
        racks: Racks to install (default 1).
        load: From idle (0%) to the GPUs' rating (100%, the default).
        power_cap: For each GPU, such as 1000W.
        it_power: Free for the racks, such as 2MW.
        utility_power: Free for the racks and their cooling.
        rack_supply_temp: Of the coolant, such as 30C or 86F.
        facility_supply_temp: Of the water to the CDUs.
        html: Also write a report with charts, as one file.
        seed: Seed of all random draws (default 0).
        threads: Threads to use (default: all cores); results do not depend on it.
        config: A TOML file that holds any of these flags.
    """
    return ask("site", locals(), ["fail"])


def cost(
    *,
    system: Text | None = None,
    gpus: Count | None = None,
    racks: Count | None = None,
    utilization: Real | None = None,
    gpu_hour_price: Reals | None = None,
    rack_price: Real | None = None,
    years: Count | None = None,
    cost_of_capital: Real | None = None,
    maintenance: Real | None = None,
    retrofit_per_mw: Real | None = None,
    space_per_kw_month: Real | None = None,
    electricity_price: Real | None = None,
    carbon_intensity: Real | None = None,
    pue: Real | None = None,
    site: Text | None = None,
    load: Real | None = None,
    power_cap: Text | None = None,
    estimate: Text | None = None,
    output_tok_s_per_gpu: Real | None = None,
    seed: Count | None = None,
    threads: Count | None = None,
    config: Text | None = None,
) -> Result:
    """Compare owning the racks with renting them.

    As in: racktwin cost --gpu-hour-price 8 --utilization 60%

    Args:
        system: A name from `racktwin list` or a TOML file (default gb200-nvl72).
        gpus: The budget, in GPUs.
        racks: The budget, in racks.
        utilization: Of the time, the part in use (default 80%).
        gpu_hour_price: Rental price (default: the system's).
        rack_price: With its network and storage, such as 3.9M.
        years: Until the racks are worth nothing (default 5).
        cost_of_capital: A year (default 10%).
        maintenance: Of the price, each year (default 3%).
        retrofit_per_mw: To ready the hall (default 2M for liquid cooling).
        space_per_kw_month: For the hall, without energy (default 60).
        electricity_price: For a kWh (default 0.09).
        carbon_intensity: Of CO2 for a kWh (default 400).
        pue: Default 1.2 with liquid cooling, 1.44 with air.
        site: Take the PUE, system and racks from a site file.
        load: Of a GPU in use, from idle to its rating (default 75%).
        power_cap: For each GPU; the hall is sized for it.
        estimate: Take tokens and power from `racktwin estimate --json`.
        output_tok_s_per_gpu: Or give the tokens yourself.
        seed: Seed of all random draws (default 0).
        threads: Threads to use (default: all cores); results do not depend on it.
        config: A TOML file that holds any of these flags.
    """
    return ask("cost", locals(), ["gpu_hour_price"])


def availability(
    model: Text | None = None,
    *,
    precision: Text | None = None,
    kv_cache_dtype: Text | None = None,
    max_model_len: Count | None = None,
    workers: Text | None = None,
    prefill: Text | None = None,
    decode: Text | None = None,
    replicas: Count | None = None,
    system: Text | None = None,
    gpus: Count | None = None,
    racks: Count | None = None,
    failure_rates: Text | None = None,
    link_failure: Text | None = None,
    years: Count | None = None,
    seed: Count | None = None,
    threads: Count | None = None,
    config: Text | None = None,
) -> Result:
    """Simulate years of failures and repairs, and the worth of spares.

    As in: racktwin availability deepseek-r1 --workers 2xdep32

    Args:
        model: A catalog name, Hugging Face id, folder, config.json or TOML file.
        precision: bf16, fp8, mxfp8, nvfp4, mxfp4, int4, fastest or a recipe file (default: the checkpoint's).
        kv_cache_dtype: bf16, fp8 or nvfp4 (default: bf16 with BF16 weights, else fp8).
        max_model_len: Replaces the model's context limit.
        workers: One pool for prefill and decode, such as 9xtp8.
        prefill: A prefill pool, such as 10xdep4.
        decode: Its decode pool, such as dep32.
        replicas: Copies of those pools, which share the load.
        system: A name from `racktwin list` or a TOML file (default gb200-nvl72).
        gpus: The budget, in GPUs.
        racks: The budget, in racks.
        failure_rates: Your own failure rates, repair times and retries, in TOML.
        link_failure: What a lost link or switch tray does: degrade (default) or stop.
        years: Years to simulate (default: enough for about 200,000 faults).
        seed: Seed of all random draws (default 0).
        threads: Threads to use (default: all cores); results do not depend on it.
        config: A TOML file that holds any of these flags.
    """
    return ask("availability", locals())


def validate(
    table: Texts | None = None,
    *,
    brief: bool = False,
    system: Text | None = None,
    engine: Text | None = None,
    html: Text | None = None,
    seed: Count | None = None,
    threads: Count | None = None,
    config: Text | None = None,
) -> Result:
    """Score predictions against tables of measurements.

    As in: racktwin validate runs.csv --brief

    Args:
        table: CSV tables of measured serving runs, collectives or training runs. Required.
        brief: Print only the error statistics, without the answered rows.
        system: A name from `racktwin list` or a TOML file (default gb200-nvl72).
        engine: For rows that name none; a calibrated file also replaces its own engine.
        html: Also write a report with charts, as one file.
        seed: Seed of all random draws (default 0).
        threads: Threads to use (default: all cores); results do not depend on it.
        config: A TOML file that holds any of these flags.
    """
    return ask("validate", locals(), ["table"])


def calibrate(
    file: Texts | None = None,
    *,
    out: Text | None = None,
    system: Text | None = None,
    engine: Text | None = None,
    model: Text | None = None,
    precision: Text | None = None,
    kv_cache_dtype: Text | None = None,
    concurrency: Count | None = None,
    request_rate: Text | None = None,
    workers: Text | None = None,
    prefill: Text | None = None,
    decode: Text | None = None,
    replicas: Count | None = None,
    max_model_len: Count | None = None,
    max_batch_per_worker: Count | None = None,
    prefill_max_batch_per_worker: Count | None = None,
    decode_max_batch_per_worker: Count | None = None,
    max_step_tokens_per_rank: Count | None = None,
    prefill_max_step_tokens_per_rank: Count | None = None,
    decode_max_step_tokens_per_rank: Count | None = None,
    enable_chunked_prefill: bool = False,
    gpu_memory_utilization: Real | None = None,
    spec_tokens: Count | None = None,
    spec_accept_length: Real | None = None,
    redundant_experts: Count | None = None,
    seed: Count | None = None,
    threads: Count | None = None,
    config: Text | None = None,
) -> Result:
    """Refit an engine's timing to your own benchmark results.

    As in: racktwin calibrate results/*.json --engine vllm --workers tp8 --system hgx-b200

    Args:
        file: Results from vLLM, SGLang, AIPerf or GuideLLM, or a serving table. Required.
        out: The profile to write (default ENGINE-calibrated.toml).
        system: A name from `racktwin list` or a TOML file (default gb200-nvl72).
        engine: trtllm, sglang or vllm, perhaps with @VERSION, or a profile.
        model: In place of the name in a client's file.
        precision: Of the weights (default: the checkpoint's).
        kv_cache_dtype: bf16, fp8 or nvfp4.
        concurrency: For a file that records no load.
        request_rate: The same, such as 10/s.
        workers: One pool for prefill and decode, such as 9xtp8.
        prefill: A prefill pool, such as 10xdep4.
        decode: Its decode pool, such as dep32.
        replicas: Copies of those pools, which share the load.
        max_model_len: Replaces the model's context limit.
        max_batch_per_worker: Most running requests, over all of a worker's ranks.
        prefill_max_batch_per_worker: The same, for the prefill pool.
        decode_max_batch_per_worker: The same, for the decode pool.
        max_step_tokens_per_rank: Most tokens in a step, for each attention-DP rank.
        prefill_max_step_tokens_per_rank: The same, for the prefill pool.
        decode_max_step_tokens_per_rank: The same, for the decode pool.
        enable_chunked_prefill: Keep chunking on where a step budget is given.
        gpu_memory_utilization: The engine's own memory fraction.
        spec_tokens: Draft tokens in each step (default 0).
        spec_accept_length: Tokens gained in each step, 1 to --spec-tokens + 1.
        redundant_experts: Extra expert slots, for replicas that level the skew.
        seed: Seed of all random draws (default 0).
        threads: Threads to use (default: all cores); results do not depend on it.
        config: A TOML file that holds any of these flags.
    """
    return ask("calibrate", locals(), ["file"])


def claims(
    *,
    seed: Count | None = None,
    threads: Count | None = None,
    config: Text | None = None,
) -> Result:
    """Recompute the well-known claims about the rack.

    As in: racktwin claims

    Args:
        seed: Seed of all random draws (default 0).
        threads: Threads to use (default: all cores); results do not depend on it.
        config: A TOML file that holds any of these flags.
    """
    return ask("claims", locals())


def model(
    model: Text | None = None,
    *,
    precision: Text | None = None,
    kv_cache_dtype: Text | None = None,
    max_model_len: Count | None = None,
    context: Count | None = None,
    system: Text | None = None,
    seed: Count | None = None,
    threads: Count | None = None,
    config: Text | None = None,
) -> Result:
    """Describe a model: its blocks, weights and cache.

    As in: racktwin model deepseek-r1 --precision nvfp4 --context 32K

    Args:
        model: A catalog name, Hugging Face id, folder, config.json or TOML file. Required.
        precision: bf16, fp8, mxfp8, nvfp4, mxfp4, int4, fastest or a recipe file (default: the checkpoint's).
        kv_cache_dtype: bf16, fp8 or nvfp4 (default: bf16 with BF16 weights, else fp8).
        max_model_len: Replaces the model's context limit.
        context: The tokens to size the cache for (default: the model's limit).
        system: A name from `racktwin list` or a TOML file (default gb200-nvl72).
        seed: Seed of all random draws (default 0).
        threads: Threads to use (default: all cores); results do not depend on it.
        config: A TOML file that holds any of these flags.
    """
    return ask("model", locals())


def system(
    name: Text | None = None,
    *,
    system: Text | None = None,
    gpus: Count | None = None,
    racks: Count | None = None,
    sources: bool = False,
    seed: Count | None = None,
    threads: Count | None = None,
    config: Text | None = None,
) -> Result:
    """Describe a machine, from its parts.

    As in: racktwin system gb300-nvl72

    Args:
        name: The system, as for --system.
        system: A name from `racktwin list` or a TOML file (default gb200-nvl72).
        gpus: The budget, in GPUs.
        racks: The budget, in racks.
        sources: List every figure with its source.
        seed: Seed of all random draws (default 0).
        threads: Threads to use (default: all cores); results do not depend on it.
        config: A TOML file that holds any of these flags.
    """
    return ask("system", locals())


def list(
    *,
    seed: Count | None = None,
    threads: Count | None = None,
    config: Text | None = None,
) -> Result:
    """List the built-in systems, models, engines and workloads.

    As in: racktwin list

    Args:
        seed: Seed of all random draws (default 0).
        threads: Threads to use (default: all cores); results do not depend on it.
        config: A TOML file that holds any of these flags.
    """
    return ask("list", locals())
