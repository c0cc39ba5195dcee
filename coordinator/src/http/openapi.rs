//! Supplies the parts of the OpenAPI document that cannot be derived from the handlers' signatures.

use aide::{
    OperationInput, OperationOutput,
    generate::GenContext,
    openapi::{MediaType, OpenApi, Operation, Response, SecurityScheme},
    transform::TransformOpenApi,
};
use axum::{Json, http::header, response::IntoResponse};
use benchfleet_shared::api::ErrorDocument;
use schemars::JsonSchema;
use serde_json::{Value, json};

use super::{
    extract::{Body, Path, Query},
    problem::ProblemResponse,
};

impl<T: JsonSchema> OperationInput for Body<T> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        Json::<T>::operation_input(context, operation);
    }
}

impl<T: JsonSchema> OperationInput for Query<T> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        axum::extract::Query::<T>::operation_input(context, operation);
    }
}

/// Records only the schema. The parameter's name appears only in the route, so `build_openapi_document` reads it
/// from there. No route has more than one path parameter.
impl<T: JsonSchema> OperationInput for Path<T> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        operation.extensions.insert(PATH_SCHEMA_KEY.into(), context.schema.subschema_for::<T>().into());
    }
}

const PATH_SCHEMA_KEY: &str = "x-path-schema";

impl OperationOutput for ProblemResponse {
    type Inner = ErrorDocument;

    fn inferred_responses(context: &mut GenContext, operation: &mut Operation) -> Vec<(Option<u16>, Response)> {
        let mut response =
            Json::<ErrorDocument>::operation_response(context, operation).expect("`Json` should describe a response");
        response.content =
            response.content.into_values().map(|media_type| ("application/problem+json".into(), media_type)).collect();
        vec![(None, response)]
    }
}

/// A text response: the media type and the body.
pub struct TextResponse(pub &'static str, pub String);

impl IntoResponse for TextResponse {
    fn into_response(self) -> axum::response::Response {
        ([(header::CONTENT_TYPE, self.0)], self.1).into_response()
    }
}

impl OperationOutput for TextResponse {
    type Inner = String;

    fn inferred_responses(_: &mut GenContext, _: &mut Operation) -> Vec<(Option<u16>, Response)> {
        let content = [("*/*".into(), MediaType::default())].into();
        vec![(Some(200), Response { description: "Text".into(), content, ..Response::default() })]
    }
}

pub fn add_api_metadata(api: TransformOpenApi) -> TransformOpenApi {
    let bearer = SecurityScheme::Http {
        scheme: "bearer".into(),
        bearer_format: None,
        description: None,
        extensions: Default::default(),
    };
    api.title("benchfleet").version(env!("CARGO_PKG_VERSION")).security_scheme("token", bearer)
}

/// Serialises `api`, adding the path parameters and the request body of the file upload.
pub fn build_openapi_document(api: &OpenApi) -> Value {
    let mut document = json!(api);
    for (path, path_item) in document["paths"].as_object_mut().expect("`paths` should be an object") {
        let path_item = path_item.as_object_mut().expect("each entry of `paths` should be an object");
        for operation in path_item.values_mut().filter_map(Value::as_object_mut) {
            if let Some((schema, name)) = operation.shift_remove(PATH_SCHEMA_KEY).zip(path.split(['{', '}']).nth(1)) {
                let parameters = operation
                    .entry("parameters")
                    .or_insert(json!([]))
                    .as_array_mut()
                    .expect("`parameters` should be an array");
                parameters.insert(0, json!({"name": name, "in": "path", "required": true, "schema": schema}));
            }
        }
    }
    document["paths"]["/api/v1/files/{hash}"]["put"]["requestBody"] =
        json!({"content": {"application/octet-stream": {}}});
    document
}
