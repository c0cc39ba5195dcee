//! Stores schedules. Triggering or changing a schedule first locks its row.

use benchfleet_shared::{
    ids::RunId,
    schedule::{Schedule, ScheduleSettings},
};
use jiff::Timestamp;
use postgres_types::Json;

use super::{
    connection::{Db, Row},
    statement::sql,
};
use crate::error::Result;

fn read_schedule(row: &Row) -> Schedule {
    Schedule {
        name: row.get("name"),
        settings: row.get_json("timetable"),
        next_at: row.get("next_at"),
        last_run: row.get("last_run"),
        status_message: row.get("remark"),
    }
}

/// Returns the time on the database's clock, which all coordinators share.
pub async fn get_database_time(db: &impl Db) -> Result<Timestamp> {
    Ok(db.query_column(sql!("SELECT now()"), &[]).await?[0])
}

pub async fn list_schedules(db: &impl Db) -> Result<Vec<Schedule>> {
    Ok(db.query_rows(sql!("SELECT * FROM schedules ORDER BY name"), &[]).await?.iter().map(read_schedule).collect())
}

pub async fn lock_schedule(db: &impl Db, name: &str) -> Result<Option<Schedule>> {
    Ok(db
        .query_row(sql!("SELECT * FROM schedules WHERE name = $1 FOR UPDATE"), &[&name])
        .await?
        .as_ref()
        .map(read_schedule))
}

pub async fn list_due_schedules(db: &impl Db) -> Result<Vec<String>> {
    db.query_column(sql!("SELECT name FROM schedules WHERE next_at <= now() AND NOT paused ORDER BY next_at"), &[])
        .await
}

pub async fn upsert_schedule(
    db: &impl Db,
    name: &str,
    spec: &ScheduleSettings,
    next_at: Timestamp,
) -> Result<Schedule> {
    let sql = sql!(
        "INSERT INTO schedules (name, timetable, paused, next_at)
         VALUES ($1, $2, $3, $4)
         ON CONFLICT (name) DO UPDATE
         SET (timetable, paused, next_at) = ($2, $3, $4)
         RETURNING *"
    );
    Ok(read_schedule(&db.query_rows(sql, &[&name, &Json(spec), &spec.paused, &next_at]).await?[0]))
}

pub async fn update_schedule_status(
    db: &impl Db,
    name: &str,
    next_at: Timestamp,
    run: Option<RunId>,
    message: Option<&str>,
) -> Result<()> {
    let sql = sql!("UPDATE schedules SET next_at = $2, last_run = coalesce($3, last_run), remark = $4 WHERE name = $1");
    db.execute_statement(sql, &[&name, &next_at, &run, &message]).await.map(drop)
}

pub async fn delete_schedule(db: &impl Db, name: &str) -> Result<bool> {
    db.execute_statement(sql!("DELETE FROM schedules WHERE name = $1"), &[&name]).await
}
