-- Runs some commands if some fields of hashes still have the values that the caller saw.
--
-- In: the number of guards; each guard's key, field and value ('' for absent); then each command's length and words.
-- Out: 1 if the commands ran, or else 0.

---@type string[]
local words = ARGV
local position = 2

for _ = 1, tonumber(words[1]) do
  if (redis.call('HGET', words[position], words[position + 1]) or '') ~= words[position + 2] then return 0 end
  position = position + 3
end

while position <= #words do
  local last = position + tonumber(words[position])
  if words[position + 1] == 'REPLACE_FIELD' then
    -- Redis 7 has no HSET that leaves a missing field alone, and RQ may delete a job at any moment.
    local key, field = words[position + 2], words[position + 3]
    if redis.call('HEXISTS', key, field) == 1 then redis.call('HSET', key, field, words[last]) end
  else
    redis.call(unpack(words, position + 1, last))
  end
  position = last + 1
end
return 1
