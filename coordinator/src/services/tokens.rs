//! Authenticates tokens and sessions. Tokens are long and random, so an unsalted hash protects them.

use std::{io, time::Duration};

use benchfleet_shared::{
    fleet::{NewToken, Role, TokenSummary},
    ids::FileHash,
    suggest::suggest_name,
    validation::{ErrorPath, check_name},
};

use crate::{
    error::{Error, Result},
    store,
    store::database::ConnectionPool,
};

const TICKET_LIFETIME: Duration = Duration::from_mins(10);
const SESSION_LIFETIME: Duration = Duration::from_hours(30 * 24);

pub fn generate_token() -> String {
    format!("bf_{:032x}{:032x}", rand::random::<u128>(), rand::random::<u128>())
}

pub fn hash_token(token: &str) -> String {
    FileHash::from_content(token.as_bytes()).to_string()
}

pub struct TokenService {
    pub(super) pool: ConnectionPool,
    pub(super) static_token_hashes: Vec<(String, Role)>,
}

impl TokenService {
    /// Returns the token's roles. Only hashes are compared, so the comparison's timing reveals nothing about a token.
    pub async fn authenticate_token(&self, token_hash: &str) -> Result<Vec<Role>> {
        let static_roles: Vec<_> = self
            .static_token_hashes
            .iter()
            .filter(|(static_hash, _)| static_hash == token_hash)
            .map(|(_, role)| *role)
            .collect();
        if !static_roles.is_empty() {
            return Ok(static_roles);
        }
        store::tokens::get_token_roles(&self.pool.get_connection().await?, token_hash).await?.ok_or(Error::Unauthorized)
    }

    /// Creates a session, or a ticket if `is_ticket` is true. Returns its secret.
    pub async fn open_session(&self, token_hash: &str, is_ticket: bool) -> Result<String> {
        let secret = generate_token();
        let lifetime = if is_ticket { TICKET_LIFETIME } else { SESSION_LIFETIME };
        store::tokens::insert_session(
            &self.pool.get_connection().await?,
            &hash_token(&secret),
            token_hash,
            is_ticket,
            lifetime,
        )
        .await
        .map(|()| secret)
    }

    pub async fn get_session_token_hash(&self, secret: &str) -> Result<String> {
        store::tokens::get_session_token_hash(&self.pool.get_connection().await?, &hash_token(secret))
            .await?
            .ok_or(Error::Unauthorized)
    }

    /// Ends a session or consumes a ticket. Returns the hash of its token if `secret` was valid.
    pub async fn close_session(&self, secret: &str, is_ticket: bool) -> Result<Option<String>> {
        store::tokens::take_session(&self.pool.get_connection().await?, &hash_token(secret), is_ticket).await
    }

    pub async fn list_tokens(&self) -> Result<Vec<TokenSummary>> {
        store::tokens::list_tokens(&self.pool.get_connection().await?).await
    }

    pub async fn create_token(&self, request: &NewToken) -> Result<String> {
        check_name(&request.name).at_path("name")?;
        if !(1..=5).contains(&request.roles.len()) {
            return Err(Error::Invalid(format!(
                "roles: the list has {} entries; specify 1 to 5 of read, push, agent, submit and admin",
                request.roles.len()
            )));
        }
        let token = generate_token();
        let is_inserted =
            store::tokens::insert_token(&self.pool.get_connection().await?, &hash_token(&token), request).await?;
        is_inserted
            .then_some(token)
            .ok_or_else(|| Error::Conflict(format!("a token named `{}` already exists", request.name)))
    }

    pub async fn revoke_token(&self, name: &str) -> Result<()> {
        let db = self.pool.get_connection().await?;
        if store::tokens::delete_token(&db, name).await? {
            return Ok(());
        }
        let names = store::tokens::list_tokens(&db).await?.into_iter().map(|token| token.name);
        Err(Error::NotFound(format!("there is no token `{name}`; {}", suggest_name(name, names))))
    }

    /// Creates an admin token if there is none, and returns whether it did. Token names are unique, so only one of
    /// several concurrent coordinators succeeds.
    pub async fn create_initial_admin_token(&self, save_token: impl FnOnce(&str) -> io::Result<()>) -> Result<bool> {
        let mut db = self.pool.get_connection().await?;
        let tx = db.transaction().await?;
        let token = generate_token();
        let request = NewToken { name: "admin".into(), roles: vec![Role::Admin] };
        let has_no_admin =
            store::tokens::list_tokens(&tx).await?.iter().all(|token| !token.roles.contains(&Role::Admin));
        let is_inserted = has_no_admin && store::tokens::insert_token(&tx, &hash_token(&token), &request).await?;
        if is_inserted {
            save_token(&token)?;
        }
        tx.commit().await?;
        Ok(is_inserted)
    }
}
