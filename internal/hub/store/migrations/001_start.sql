-- SQLite and PostgreSQL both run this. Every column is TEXT or BIGINT, which is
-- what lets a backup hold any of them as text. Times are Unix seconds, flags are
-- 0 or 1, and keys and hashes are hexadecimal.

-- +goose Up
CREATE TABLE hub (
    id            BIGINT PRIMARY KEY CHECK (id = 1),
    tls_key       TEXT NOT NULL,
    token_key     TEXT NOT NULL,
    challenge_key TEXT NOT NULL,
    url           TEXT NOT NULL DEFAULT '',
    url_given     BIGINT NOT NULL DEFAULT 0,
    pin           TEXT NOT NULL DEFAULT ''
);

CREATE TABLE workspaces (
    id       TEXT PRIMARY KEY,
    name     TEXT NOT NULL UNIQUE,
    revision BIGINT NOT NULL DEFAULT 1
);

CREATE TABLE enrollment_keys (
    hash       TEXT PRIMARY KEY,
    workspace  TEXT NOT NULL REFERENCES workspaces (id) ON DELETE CASCADE,
    expires_at BIGINT NOT NULL,
    used       BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE machines (
    id           TEXT PRIMARY KEY,
    workspace    TEXT NOT NULL REFERENCES workspaces (id) ON DELETE CASCADE,
    name         TEXT NOT NULL,
    installation TEXT NOT NULL,
    public_key   TEXT NOT NULL,
    hub_url      TEXT NOT NULL,
    version      TEXT NOT NULL DEFAULT '',
    epoch        BIGINT NOT NULL DEFAULT 0,
    online       BIGINT NOT NULL DEFAULT 0,
    UNIQUE (workspace, name),
    UNIQUE (workspace, installation)
);

CREATE TABLE revoked_machines (
    id TEXT PRIMARY KEY
);

CREATE TABLE services (
    workspace TEXT NOT NULL,
    name      TEXT NOT NULL,
    machine   TEXT NOT NULL REFERENCES machines (id) ON DELETE CASCADE,
    host      TEXT NOT NULL,
    port      BIGINT NOT NULL,
    protocol  TEXT NOT NULL,
    agent     TEXT NOT NULL,
    PRIMARY KEY (workspace, name)
);
CREATE INDEX services_by_machine ON services (machine);

CREATE TABLE virtual_hosts (
    workspace TEXT NOT NULL,
    host      TEXT NOT NULL,
    service   TEXT NOT NULL,
    PRIMARY KEY (workspace, host),
    FOREIGN KEY (workspace, service) REFERENCES services (workspace, name) ON DELETE CASCADE
);
CREATE INDEX virtual_hosts_by_service ON virtual_hosts (workspace, service);
