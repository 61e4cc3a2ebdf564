//! The tables that are queried through diesel's builder. `migrations/meta` is the full schema.

diesel::table! {
    federation (id) {
        id -> Uuid,
    }
}

diesel::table! {
    vos (name) {
        name -> Text,
        created_at -> Timestamptz,
        share -> Text,
    }
}

diesel::table! {
    sites (name) {
        name -> Text,
        id -> Uuid,
        draining -> Bool,
        stores -> Array<Uuid>,
        acknowledged -> BigInt,
        last_seen_at -> Nullable<Timestamptz>,
        summary -> Nullable<Text>,
    }
}

diesel::table! {
    tokens (id) {
        id -> Uuid,
        hash -> Binary,
        bearer -> Text,
        site -> Nullable<Text>,
        created_at -> Timestamptz,
        expires_at -> Nullable<Timestamptz>,
        revoked_at -> Nullable<Timestamptz>,
    }
}

diesel::table! {
    jobs (id) {
        id -> Uuid,
        submitted_at -> Timestamptz,
        started_at -> Nullable<Timestamptz>,
        ended_at -> Nullable<Timestamptz>,
        attempts -> Integer,
        retries_used -> Integer,
        cancel_requested -> Bool,
        state -> Text,
        vo -> Text,
        user_name -> Text,
        site -> Nullable<Text>,
        idempotency_key -> Nullable<Uuid>,
        traceparent -> Nullable<Text>,
        ending -> Nullable<Text>,
        usage -> Nullable<Text>,
        spec -> Text,
        elements -> Nullable<Text>,
    }
}

diesel::table! {
    workflows (id) {
        id -> Uuid,
        submitted_at -> Timestamptz,
        ended_at -> Nullable<Timestamptz>,
        round -> Integer,
        cancel_requested -> Bool,
        state -> Text,
        vo -> Text,
        user_name -> Text,
        name -> Nullable<Text>,
        policy -> Text,
        counts -> Text,
        idempotency_key -> Nullable<Uuid>,
        fingerprint -> Nullable<Uuid>,
        names -> Array<Text>,
        jobs -> Array<Uuid>,
        graph -> Text,
    }
}

diesel::table! {
    attempts (job, number) {
        job -> Uuid,
        number -> Integer,
        accepted -> Bool,
        withdrawing -> Bool,
        offered_at -> Timestamptz,
        started_at -> Nullable<Timestamptz>,
        closed_at -> Nullable<Timestamptz>,
        site -> Text,
        placement -> Text,
        terms -> Text,
        outcome -> Nullable<Text>,
    }
}

diesel::table! {
    log_chunks (job, attempt, stream, end_offset) {
        job -> Uuid,
        end_offset -> BigInt,
        attempt -> Integer,
        stream -> Text,
        bytes -> Binary,
    }
}

diesel::table! {
    audit (number) {
        number -> BigInt,
        at -> Timestamptz,
        actor -> Text,
        token -> Nullable<Uuid>,
        action -> Text,
        subject -> Text,
    }
}

diesel::allow_tables_to_appear_in_same_query!(attempts, jobs);
