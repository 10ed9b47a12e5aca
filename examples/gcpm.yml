# A config for GCPM, to try `polder import gcpm` on.
project: example-project
zone: asia-northeast1-b
service_account_file: /etc/gcpm/key.json
head: cm.example.org
domain: example.org
admin: root@example.org
owner: example
bucket: gs://example-pool
max_cores: 1000
preemptible: 1
off_timer: 600
network_tag: [worker]
primary_accounts: [prod]
static_wns: [wn-static-1]
log_level: info
starup_cmd: |
  echo 'it''s up'
required_machines:
  - name: squid
    core: 2
    mem: 8192
    disk: 200
    image: squid-image
machines:
  - core: 1
    mem: 2500
    disk: 50
    image: worker-image
    max: 400
    idle: 1
  - core: 8
    mem: 20000
    disk: 150
    image: worker-image
    max: 75
    idle: 0
    ssd: nvme
    minCpuPlatform: Intel Skylake
