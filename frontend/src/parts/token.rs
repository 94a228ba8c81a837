//! The form that asks for the server's access token.

use yew::prelude::*;

use super::Fields;
use crate::env::{Env, ServerStatus, use_env};

/// The view stays in the address meanwhile, so it opens once the token is given.
#[component]
pub fn TokenForm() -> Html {
    let Env { connect, server, .. } = use_env();
    let onsubmit = Fields::on_submit(move |fields| connect.emit(fields.get("token")));
    let form = html! {
        <form class="body stack" {onsubmit}>
            <p>
                { "Paste the token, or the whole address, that " }<code>{ "shardlens serve" }</code>
                { " printed when it started. A new start makes a new token." }
            </p>
            if server == ServerStatus::WrongToken {
                <p role="alert">{ "It does not accept the token that this browser has." }</p>
            }
            <label class="field"><span>{ "Access token" }</span><input name="token" type="password" autocomplete="off" /></label>
            <div><button class="primary">{ "Continue" }</button></div>
        </form>
    };
    html! {
        <section class="card"><header><h1>{ "This server wants its access token" }</h1></header>{ form }</section>
    }
}
