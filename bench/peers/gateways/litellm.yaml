# The benchmark fills in the variables. There is no database and no callback, and nothing else is set,
# since most settings send a request from the Rust gateway back to Python.
model_list:
  - model_name: gpt-6-luna
    litellm_params: {model: openai/gpt-6-luna, api_base: "$PROVIDER/v1", api_key: $KEY}
  - model_name: claude-haiku-5-5
    litellm_params: {model: anthropic/claude-haiku-5-5, api_base: "$PROVIDER", api_key: $KEY}

general_settings:
  master_key: $KEY
  $UNREAD

$CACHE
