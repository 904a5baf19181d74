# As LiteLLM's "Production Best Practices" has it, with no database and no callbacks.
# The benchmark fills in the variables.
model_list:
  - model_name: gpt-6-luna
    litellm_params: {model: openai/gpt-6-luna, api_base: "$PROVIDER/v1", api_key: $KEY}
  - model_name: claude-haiku-5-5
    litellm_params: {model: anthropic/claude-haiku-5-5, api_base: "$PROVIDER", api_key: $KEY}

litellm_settings:
  set_verbose: false
  json_logs: true
  $CACHE

general_settings:
  master_key: $KEY
  disable_error_logs: true
  disable_spend_logs: true
  trusted_proxy_ranges: []
  pass_through_endpoints:
    - {path: /v1/unread, target: "$PROVIDER/v1/unread", auth: false}
