from nightbench.store.files import Store
from nightbench.store.indexing import keep_up
from nightbench.tasks.progress import say
from nightbench.tasks.stage import stage


@stage("index")
def index_store(store: Store) -> None:
    keep_up(store, say)
