-- Argo CD's health check for a DebugSession.
local health_of = {
  WaitingForDebugger = "Suspended",
  Paused = "Suspended",
  Running = "Healthy",
  Succeeded = "Healthy",
  Crashed = "Degraded",
  Failed = "Degraded",
  Expired = "Degraded",
}

local status = obj.status
if status == nil or status.observedGeneration ~= obj.metadata.generation then
  return { status = "Progressing", message = "waiting for the operator" }
end
return { status = health_of[status.phase] or "Progressing", message = status.message }
