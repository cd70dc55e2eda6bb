# Teaches Argo CD the health of a Foo:
#   kubectl patch configmap argocd-cm -n argocd --type=merge --patch-file=health-patch.yaml
# For another kind on the library, change only the end of the key, which is GROUP_KIND.
data:
  resource.customizations.health.try.com_Foo: |
    if obj.metadata.deletionTimestamp ~= nil then
      return { status = "Progressing", message = "Being deleted" }
    end
    -- Until the two agree, every condition is about an earlier spec.
    if obj.status == nil or obj.status.observedGeneration ~= obj.metadata.generation then
      return { status = "Progressing", message = "Waiting for the operator to see this spec" }
    end
    local health = { Ready = "Healthy", Reconciling = "Progressing", Stalled = "Degraded" }
    local has_ready = false
    for _, condition in ipairs(obj.status.conditions or {}) do
      if health[condition.type] ~= nil and condition.status == "True" then
        return { status = health[condition.type], message = condition.message }
      end
      has_ready = has_ready or condition.type == "Ready"
    end
    if has_ready then
      return { status = "Progressing", message = "Not ready" }
    end
    -- As kstatus does. report_status writes no condition where it has no evidence either way.
    return { status = "Healthy", message = "The operator has seen this spec, and reports nothing" }
