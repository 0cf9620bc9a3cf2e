# On the head of a Ray cluster:  serve run examples/serve.yaml --address auto
proxy_location: Disabled # Ingot's gateway listens in place of Serve's proxies.

applications:
  - name: vision
    import_path: ingot.serve:application
    route_prefix: null
    args:
      models: [/models/resnet50.ingot]
      host: 127.0.0.1
      port: 8000
      max_batch: 16
      max_wait_ms: 2
    deployments:
      - name: resnet50
        ray_actor_options:
          num_cpus: 1
          num_gpus: 0.5
        autoscaling_config:
          min_replicas: 1
          max_replicas: 8
          target_ongoing_requests: 16
