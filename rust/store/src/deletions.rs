//! The deleted rows of a segment, as a bitmap whose clones share all the pages they agree on.

use std::sync::Arc;

use arrow_buffer::BooleanBuffer;

const PAGE_WORDS: usize = 64;
const PAGE_ROWS: usize = PAGE_WORDS * 64;
const BOOK_PAGES: usize = 32;

type Page = [u64; PAGE_WORDS];
type Book = [Option<Arc<Page>>; BOOK_PAGES];

#[derive(Clone, Default)]
pub(crate) struct Deletions {
    books: Option<Arc<Vec<Option<Arc<Book>>>>>,
    len: usize,
}

impl Deletions {
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    fn page(&self, page: usize) -> Option<&Page> {
        self.books.as_ref()?.get(page / BOOK_PAGES)?.as_ref()?[page % BOOK_PAGES].as_deref()
    }

    #[inline]
    pub fn contains(&self, row: u32) -> bool {
        let row = row as usize;
        self.page(row / PAGE_ROWS)
            .is_some_and(|page| page[row % PAGE_ROWS / 64] >> (row % 64) & 1 == 1)
    }

    /// Whether a row in `rows`, or one close by, is deleted.
    pub fn any_near(&self, rows: std::ops::Range<usize>) -> bool {
        (rows.start / PAGE_ROWS..rows.end.div_ceil(PAGE_ROWS)).any(|page| self.page(page).is_some())
    }

    /// Whether each of the first `rows` rows is deleted.
    pub fn bits(&self, rows: usize) -> BooleanBuffer {
        let pages = (0..rows.div_ceil(PAGE_ROWS)).map(|page| self.page(page));
        let words: Vec<u64> = pages.flat_map(|page| *page.unwrap_or(&[0; PAGE_WORDS])).collect();
        BooleanBuffer::new(words.into(), 0, rows)
    }

    /// Whether the two are clones of one value.
    pub fn is_clone_of(&self, other: &Self) -> bool {
        self.books.as_ref().map(Arc::as_ptr) == other.books.as_ref().map(Arc::as_ptr)
    }

    pub fn insert(&mut self, row: u32) {
        let (row, page) = (row as usize, row as usize / PAGE_ROWS);
        let books = Arc::make_mut(self.books.get_or_insert_default());
        if books.len() <= page / BOOK_PAGES {
            books.resize(page / BOOK_PAGES + 1, None);
        }
        let book = Arc::make_mut(books[page / BOOK_PAGES].get_or_insert_default());
        let page = book[page % BOOK_PAGES].get_or_insert_with(|| Arc::new([0; PAGE_WORDS]));
        let word = &mut Arc::make_mut(page)[row % PAGE_ROWS / 64];
        self.len += usize::from(*word >> (row % 64) & 1 == 0);
        *word |= 1 << (row % 64);
    }
}
