#!/bin/bash
# Starts OpenStack's services on loopback, one stage at a time, and plays an outage.
# It runs only inside a sandbox.
set -Eeuo pipefail
top=/tmp/openstack
mkdir -p $top
cd $top
export HOME=$top PYTHONPATH=$top
trap 'tail -n 25 ./*.log >&2' ERR

# Runs a command in the background, with its output in NAME.log.
start() {
  local name=$1
  shift
  "$@" >"$name.log" 2>&1 </dev/null &
}

await() {
  for _ in $(seq 1200); do
    if "$@" >/dev/null 2>&1; then return; fi
    sleep 0.5
  done
  echo "waited in vain for: $*" >&2
  false
}

answers() {
  [[ $(curl -s -o /dev/null -w '%{http_code}' "http://127.0.0.1:$1/") == [23]* ]]
}

# Arguments: the service, its port, and uWSGI's options for it. Nova hangs if it is given threads.
serve() {
  start "$1-api" uwsgi_python3 --http-socket "127.0.0.1:$2" --need-app --buffer-size 65535 \
    --add-header 'Connection: close' \
    --pyargv "--config-file $top/$1.conf" --env OS_NOVA_CONFIG_DIR=$top --env OS_NEUTRON_CONFIG_DIR=$top \
    --env OS_KEYSTONE_CONFIG_DIR=$top --env OS_PLACEMENT_CONFIG_DIR=$top --env OS_GLANCE_CONFIG_DIR=$top \
    --env OS_NEUTRON_CONFIG_FILES=neutron.conf --env OS_GLANCE_CONFIG_FILE=glance.conf "${@:3}"
}

# Debian has the daemons' own programs only in packages that would start them.
daemon() {
  start "$1" python3 -c "from $2 import main; main()" "${@:3}"
}

database=mysql+pymysql://root@localhost
options="unix_socket=$top/db.sock&charset=utf8"

# Writes SERVICE.conf: what all have, then standard input, and then how it signs in to its peers.
configure() {
  local service=$1
  mkdir -p "$service"
  {
    cat <<END
[database]
connection = $database/$service?$options
[oslo_concurrency]
lock_path = $top/$service
[oslo_policy]
policy_dirs = none
[keystone_authtoken]
token_cache_time = -1
www_authenticate_uri = http://127.0.0.1:5000
service_token_roles = admin
[DEFAULT]
transport_url = rabbit://guest:guest@127.0.0.1/
state_path = $top/$service
my_ip = 127.0.0.1
rpc_response_timeout = 300
service_down_time = 600
END
    cat
    for peer in keystone_authtoken "${@:2}"; do
      printf '%s\n' "[$peer]" auth_type=password auth_url=http://127.0.0.1:5000/v3 username=admin \
        password=admin project_name=admin user_domain_id=default project_domain_id=default region_name=RegionOne
    done
  } >"$service.conf"
}

keystone() {
  RABBITMQ_MNESIA_BASE=$top/rabbit RABBITMQ_LOG_BASE=$top/rabbit RABBITMQ_NODENAME=rabbit@localhost \
    RABBITMQ_NODE_IP_ADDRESS=127.0.0.1 RABBITMQ_ENABLED_PLUGINS_FILE=$top/no-plugins \
    start rabbit /usr/lib/rabbitmq/bin/rabbitmq-server
  mariadb-install-db --no-defaults --datadir=$top/db --auth-root-authentication-method=normal >db-install.log 2>&1
  start db mariadbd --no-defaults --datadir=$top/db --socket=$top/db.sock --skip-networking --user=root \
    --max-connections=500 --character-set-server=utf8 --innodb-flush-log-at-trx-commit=0
  await mariadb -S db.sock -e 'SELECT 1'
  printf 'CREATE DATABASE %s;' keystone placement glance neutron cinder nova nova_api nova_cell0 | mariadb -S db.sock

  configure keystone <<END
[identity]
password_hash_rounds = 4
[token]
expiration = 86400
[cache]
enabled = true
backend = dogpile.cache.memory
[fernet_tokens]
key_repository = $top/keystone/keys
[fernet_receipts]
key_repository = $top/keystone/keys
[credential]
key_repository = $top/keystone/keys
END
  manage=(keystone-manage --config-file keystone.conf)
  {
    "${manage[@]}" db_sync
    "${manage[@]}" fernet_setup --keystone-user root --keystone-group root
    "${manage[@]}" bootstrap --bootstrap-password admin --bootstrap-region-id RegionOne \
      --bootstrap-{public,internal}-url=http://127.0.0.1:5000/v3
  } >keystone-manage.log 2>&1
  serve keystone 5000 --threads 4 --module keystone.wsgi.api
  await answers 5000
}

placement() {
  configure placement <<END
[placement_database]
connection = $database/placement?$options
sync_on_startup = true
END
  serve placement 8778 --module placement.wsgi.api
  await answers 8778
}

glance() {
  configure glance <<END
api_limit_max = 2
limit_param_default = 2
enabled_backends = files:file
[glance_store]
default_backend = files
[files]
filesystem_store_datadir = $top/glance/images
[os_glance_staging_store]
filesystem_store_datadir = $top/glance/staging
[os_glance_tasks_store]
filesystem_store_datadir = $top/glance/tasks
[paste_deploy]
flavor = keystone
config_file = /usr/share/glance-common/glance-api-paste.ini
END
  glance-manage --config-file glance.conf db_sync >glance-manage.log 2>&1
  ln -s glance.conf glance-api.conf
  serve glance 9292 --wsgi-file /usr/bin/glance-wsgi-api
  await answers 9292
}

neutron() {
  # With no agent, a port needs this to be bound.
  mkdir lab-1.dist-info
  echo 'Name: lab' >lab-1.dist-info/METADATA
  printf '%s\n' '[neutron.ml2.mechanism_drivers]' 'lab = neutron_driver:Driver' >lab-1.dist-info/entry_points.txt
  cat >neutron_driver.py <<END
from neutron_lib.plugins.ml2.api import MechanismDriver
class Driver(MechanismDriver):
    connectivity = "l2"
    def initialize(self): pass
    def bind_port(self, port): port.set_binding(port.segments_to_bind[0]["id"], "bridge", {}, "ACTIVE")
END
  configure neutron <<END
core_plugin = ml2
api_paste_config = /usr/share/neutron-common/api-paste.ini
pagination_max_limit = 2
dhcp_agent_notification = false
notify_nova_on_port_status_changes = false
notify_nova_on_port_data_changes = false
[ml2]
mechanism_drivers = lab
type_drivers = local
tenant_network_types = local
extension_drivers = port_security
END
  neutron-db-manage --config-file neutron.conf upgrade head >neutron-manage.log 2>&1
  serve neutron 9696 --module neutron.wsgi.api
  await answers 9696
}

cinder() {
  cat >cinder_driver.py <<END
from cinder.tests.fake_driver import FakeLoggingVolumeDriver
class Driver(FakeLoggingVolumeDriver):
    def create_volume(self, volume): pass
    def clone_image(self, *arguments): return None, True
END
  configure cinder <<END
api_paste_config = /usr/share/cinder-common/api-paste.ini
glance_api_servers = http://127.0.0.1:9292
enabled_backends = fake
scheduler_default_filters = AvailabilityZoneFilter
[fake]
volume_driver = cinder_driver.Driver
target_helper = fake
END
  cinder-manage --config-file cinder.conf db sync >cinder-manage.log 2>&1
  serve cinder 8776 --module cinder.wsgi.api
  daemon cinder-scheduler cinder.cmd.scheduler --config-file cinder.conf
  daemon cinder-volume cinder.cmd.volume --config-file cinder.conf
  await answers 8776
}

nova() {
  configure nova placement neutron service_user <<END
compute_driver = fake.FakeDriverWithoutFakeNodes
vif_plugging_timeout = 0
block_device_allocate_retries_interval = 1
[api]
max_limit = 2
[api_database]
connection = $database/nova_api?$options
[cinder]
catalog_info = block-storage::internalURL
[conductor]
workers = 1
[scheduler]
workers = 1
enable_isolated_aggregate_filtering = true
[quota]
instances = -1
ram = -1
[service_user]
send_service_user_token = true
[vnc]
enabled = false
END
  ln -s db.sock cell.sock
  cp /usr/share/nova-common/api-paste.ini .
  manage=(nova-manage --config-file nova.conf)
  {
    "${manage[@]}" api_db sync
    "${manage[@]}" cell_v2 map_cell0 --database_connection "$database/nova_cell0?$options"
    "${manage[@]}" cell_v2 create_cell --database_connection "$database/nova?${options/db.sock/cell.sock}"
    "${manage[@]}" db sync
  } >nova-manage.log 2>&1
  serve nova 8774 --module nova.wsgi.osapi_compute
  await answers 8778
  await answers 9696
  daemon nova-conductor nova.cmd.conductor --config-file nova.conf
  daemon nova-scheduler nova.cmd.scheduler --config-file nova.conf
  for host in north south; do
    mkdir $host
    printf '%s\n' '[DEFAULT]' host=$host state_path=$top/$host >$host/host.conf
    daemon nova-$host nova.cmd.compute --config-file nova.conf --config-file $host/host.conf
  done
  await answers 8774
}

others() {
  local stages=()
  for service in placement glance neutron cinder nova; do
    $service &
    stages+=($!)
  done
  for stage in "${stages[@]}"; do wait "$stage"; done
}

hosts() {
  nova-manage --config-file nova.conf cell_v2 discover_hosts
}

cell_down() {
  rm cell.sock
  mariadb -S db.sock -Ne "SELECT CONCAT('KILL ', id, ';') FROM information_schema.processlist WHERE db = 'nova'" |
    mariadb -S db.sock --force
}

cell_up() {
  ln -s db.sock cell.sock
}

"$1"
