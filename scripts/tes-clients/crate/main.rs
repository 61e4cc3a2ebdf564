//! Creates, reads, lists and cancels tasks with the `tes` crate.

use tes::v1::types::requests::{GetTaskParams, ListTasksParams, Task, View};
use tes::v1::types::task::{Executor, State};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let client = tes::v1::Client::builder().url_from_string(std::env::var("GRIDMOOT_URL")? + "/ga4gh/tes/v1")?;
    let client =
        client.insert_header("Authorization", format!("Bearer {}", std::env::var("GRIDMOOT_TOKEN")?)).try_build()?;
    assert_eq!(client.service_info([]).await?.name(), "Gridmoot");
    for (script, end) in [("echo hello", State::Complete), ("sleep 600", State::Canceled)] {
        let command = ["sh", "-c", script].map(Into::into).into();
        let executors = vec![Executor { image: "alpine".into(), command, ..Default::default() }];
        let id = client.create_task(&Task { executors, ..Default::default() }, []).await?.id;
        if end == State::Canceled {
            client.cancel_task(&id, []).await?;
        }
        let full = GetTaskParams { view: View::Full };
        let state = async || client.get_task(&id, Some(&full), []).await.map(|task| task.into_task()?.state);
        while state().await?.is_some_and(|state| state.is_executing()) {
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
        assert_eq!(state().await?, Some(end));
        let page = client.list_tasks(Some(&ListTasksParams { page_size: Some(1), ..Default::default() }), []).await?;
        assert_eq!(page.tasks[0].as_minimal().map(|task| &task.id), Some(&id));
    }
    Ok(())
}
