//! Stores tokens and sessions. Only the hashes of their secrets are stored.

use std::time::Duration;

use benchfleet_shared::fleet::{NewToken, Role, TokenSummary};

use super::{
    connection::{Db, Row},
    statement::sql,
};
use crate::error::Result;

pub async fn get_token_roles(db: &impl Db, hash: &str) -> Result<Option<Vec<Role>>> {
    Ok(db.query_column(sql!("SELECT roles FROM tokens WHERE hash = $1"), &[&hash]).await?.pop())
}

/// Inserts `token`. Returns `false` if a token with its name already exists.
pub async fn insert_token(db: &impl Db, hash: &str, token: &NewToken) -> Result<bool> {
    let sql = sql!("INSERT INTO tokens (hash, name, roles) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING");
    db.execute_statement(sql, &[&hash, &token.name, &token.roles]).await
}

pub async fn list_tokens(db: &impl Db) -> Result<Vec<TokenSummary>> {
    let read_token =
        |row: &Row| TokenSummary { name: row.get("name"), roles: row.get("roles"), created_at: row.get("created_at") };
    Ok(db
        .query_rows(sql!("SELECT name, roles, created_at FROM tokens ORDER BY name"), &[])
        .await?
        .iter()
        .map(read_token)
        .collect())
}

pub async fn delete_token(db: &impl Db, name: &str) -> Result<bool> {
    db.execute_statement(sql!("DELETE FROM tokens WHERE name = $1"), &[&name]).await
}

pub async fn insert_session(
    db: &impl Db,
    hash: &str,
    token_hash: &str,
    is_ticket: bool,
    lifetime: Duration,
) -> Result<()> {
    let sql = sql!(
        "WITH expired AS (
             DELETE FROM sessions WHERE expires_at < now()
         )
         INSERT INTO sessions (hash, token_hash, ticket, expires_at)
         VALUES ($1, $2, $3, now() + make_interval(secs => $4))"
    );
    db.execute_statement(sql, &[&hash, &token_hash, &is_ticket, &lifetime.as_secs_f64()]).await.map(drop)
}

pub async fn get_session_token_hash(db: &impl Db, hash: &str) -> Result<Option<String>> {
    let sql = sql!("SELECT token_hash FROM sessions WHERE hash = $1 AND NOT ticket AND expires_at > now()");
    Ok(db.query_column(sql, &[&hash]).await?.pop())
}

pub async fn take_session(db: &impl Db, hash: &str, is_ticket: bool) -> Result<Option<String>> {
    let sql = sql!("DELETE FROM sessions WHERE hash = $1 AND ticket = $2 AND expires_at > now() RETURNING token_hash");
    Ok(db.query_column(sql, &[&hash, &is_ticket]).await?.pop())
}
