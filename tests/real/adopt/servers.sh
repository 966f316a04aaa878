# shellcheck shell=bash
# For a script that has a network and processes of its own, so that each server ends with it.
PATH=$PATH:/usr/sbin
ip link set lo up

wait_until() {
  for _ in {1..300}; do
    "$@" &>/dev/null && return
    sleep 0.1
  done
  echo "a server did not start: $*" >&2
  return 1
}

listens_on() { : >"/dev/tcp/127.0.0.1/$1"; }

start_redis() {
  redis-server --bind 127.0.0.1 --save '' >redis.log &
  wait_until listens_on 6379
}

start_distcc() {
  # The server runs as nobody, who cannot write in the test's folder.
  TMPDIR=/tmp distccd --daemon --no-detach --listen 127.0.0.1 --allow 127.0.0.1/32 --jobs 2 --user nobody --log-stderr 2>distcc.log &
  wait_until listens_on 3632
}

has_idle_node() { [[ $(sinfo --noheader --format %t) == idle ]]; }

start_slurm() {
  local state=$PWD/slurm host
  host=$(hostname -s)
  mkdir "$state"
  # Slurm resolves no name on a machine whose only address is 127.0.0.1.
  ip address add 127.0.0.2/8 dev lo
  export SLURM_CONF=$state/slurm.conf
  printf '%s\n' ClusterName=test "SlurmctldHost=$host(127.0.0.1)" AuthType=auth/none CredType=cred/none \
    ProctrackType=proctrack/linuxproc SelectType=select/cons_tres SelectTypeParameters=CR_CPU \
    "StateSaveLocation=$state" "SlurmdSpoolDir=$state" "SlurmctldPidFile=$state/1.pid" "SlurmdPidFile=$state/2.pid" \
    "NodeName=node NodeHostname=$host NodeAddr=127.0.0.1 CPUs=$(nproc)" "PartitionName=all Nodes=node Default=YES" >"$SLURM_CONF"
  slurmctld -D &>"$state/controller.log" &
  slurmd -D -N node &>"$state/node.log" &
  wait_until has_idle_node
}
