#!/usr/bin/env bash
# Makes passwords in .env, and a self-signed certificate in secrets/, for Compose and Kubernetes.
# Arguments are more host names for the certificate.
set -euo pipefail
cd "$(dirname "$0")"

if [[ -e .env || -e secrets ]]; then
  echo "error: $PWD has .env or secrets already, and a database may depend on them" >&2
  exit 1
fi

names=IP:127.0.0.1
for name in localhost gateway dashboard triton "$@"; do names+=",DNS:$name"; done

umask 077
mkdir secrets
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 825 -subj /CN=steerline \
  -addext "subjectAltName=$names" -out secrets/tls.crt -keyout secrets/tls.key ||
  { rm -r secrets; exit 1; }
# The containers' user must read them. On this machine, the folder keeps others out.
chmod 644 secrets/*

{
  for name in POSTGRES_PASSWORD REDIS_PASSWORD STEERLINE_TRITON_TOKEN; do
    echo "$name=$(openssl rand -hex 24)"
  done
  echo COMPOSE_PROFILES=cpu
} >.env
