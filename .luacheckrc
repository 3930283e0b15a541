std = "lua51"
max_code_line_length = 110
max_comment_line_length = 120
read_globals = { "redis", "cjson", "ARGV" }

-- What src/store/scripts/prelude.lua gives to every script.
local prelude = { "now", "canHold", "expectType", "notify", "invoke", "invokeEmbedded" }
files["src"] = { read_globals = prelude, globals = { "lifecycle" } }
files["src/store/scripts/prelude.lua"] = { ignore = { "211", "221" } }
