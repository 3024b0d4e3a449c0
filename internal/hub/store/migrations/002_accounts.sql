-- +goose Up
CREATE TABLE organisations (
    id      TEXT PRIMARY KEY,
    name    TEXT NOT NULL,
    changes BIGINT NOT NULL DEFAULT 0 -- the number of its last change
);

-- The first organisation is made when the hub starts, and none is ever deleted.
ALTER TABLE workspaces ADD COLUMN organisation TEXT NOT NULL DEFAULT 'o_first';
ALTER TABLE workspaces ADD COLUMN policy_deny TEXT NOT NULL DEFAULT '';
ALTER TABLE workspaces ADD COLUMN policy_only TEXT NOT NULL DEFAULT '';
ALTER TABLE workspaces ADD COLUMN policy_version BIGINT NOT NULL DEFAULT 0;
CREATE INDEX workspaces_by_organisation ON workspaces (organisation);

-- An issuer is a person's id, or empty for the hub's host.
ALTER TABLE enrollment_keys ADD COLUMN issuer TEXT NOT NULL DEFAULT '';

CREATE TABLE people (
    id           TEXT PRIMARY KEY,
    organisation TEXT NOT NULL REFERENCES organisations (id),
    email        TEXT NOT NULL UNIQUE, -- in lower case
    name         TEXT NOT NULL,
    role         TEXT NOT NULL,
    password     TEXT NOT NULL -- an argon2id hash
);
CREATE INDEX people_by_organisation ON people (organisation);

-- An invitation has a role, and a password reset has a person.
CREATE TABLE links (
    hash         TEXT PRIMARY KEY,
    organisation TEXT NOT NULL REFERENCES organisations (id),
    issuer       TEXT NOT NULL,
    role         TEXT NOT NULL DEFAULT '',
    person       TEXT NOT NULL DEFAULT '',
    label        TEXT NOT NULL DEFAULT '',
    expires_at   BIGINT NOT NULL
);
CREATE INDEX links_by_organisation ON links (organisation);

-- The platform administrator's logins have no person.
CREATE TABLE logins (
    hash       TEXT PRIMARY KEY,
    person     TEXT REFERENCES people (id) ON DELETE CASCADE,
    address    TEXT NOT NULL,
    browser    TEXT NOT NULL,
    started_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX logins_by_person ON logins (person);

-- Names are kept as they were, since the record outlasts what they name.
CREATE TABLE changes (
    organisation TEXT NOT NULL REFERENCES organisations (id),
    number       BIGINT NOT NULL,
    made_at      BIGINT NOT NULL,
    actor        TEXT NOT NULL, -- the id of a person or a machine
    who          TEXT NOT NULL,
    workspace    TEXT NOT NULL,
    what         TEXT NOT NULL,
    PRIMARY KEY (organisation, number)
);
