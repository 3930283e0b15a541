-- Calls `read(offset, count)` for up to `total` values, each a string or false, and gives as many as fit in a
-- reply. All calls share `maxBytes`, and the very first value is given whatever its size. Reads start small, so
-- huge values are not loaded in vain.

local bytesRead = 0

return function(maxBytes, total, read)
  local values, count = {}, 1
  while #values < total do
    local some = read(#values, math.min(count, total - #values))
    -- The length of a table with a gap can be anything, and a read that added nothing would be made for ever.
    if some[1] == nil then break end
    for _, value in ipairs(some) do
      local bytes = value and #value or 0
      if bytesRead > 0 and bytesRead + bytes > maxBytes then return values end
      bytesRead = bytesRead + bytes
      values[#values + 1] = value
    end
    count = math.min(count * 4, 256)
  end
  return values
end
