#include "core/output_ledger.hpp"

namespace etendue {

OutputLedger*& OutputLedger::slot() {
  thread_local OutputLedger* ledger = nullptr;
  return ledger;
}

}  // namespace etendue
